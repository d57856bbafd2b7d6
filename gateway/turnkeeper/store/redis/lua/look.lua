-- See which replicas hold the subscription that stands for their life, and end one that does not.
--
-- ARGV[2]  replica
-- ARGV[3]  a suspect, or nothing
-- ARGV[4]  the end of its lease, as it stood when it was first missed
-- Returns  nil if subscribers cannot be counted; {} if the caller's own subscription is gone; or
--          {peers that are there, {peer, the end of its lease} for the rest, whether it ended one}

local replica, suspect = ARGV[2], ARGV[3]
local lease_ends = call('ZRANGE', leases.key, 0, -1, 'WITHSCORES')
local channels = { prefix .. 'alive:' .. replica }
for i = 1, #lease_ends, 2 do channels[#channels + 1] = prefix .. 'alive:' .. lease_ends[i] end

local counts = try('PUBSUB', 'NUMSUB', unpack(channels))
if counts.err then return false end
if counts[2] == 0 then
  -- A lease that moves is a sign of life too.
  local own_end = call('ZSCORE', leases.key, replica)
  if own_end then try('ZADD', leases.key, digits(own_end + 1), replica) end
  return {}
end

local there, missing, has_ended = {}, {}, false
for i = 1, #lease_ends, 2 do
  local peer, lease_end = lease_ends[i], digits(lease_ends[i + 1])
  if counts[i + 3] > 0 then
    there[#there + 1] = peer
  elseif peer == suspect and lease_end == ARGV[4] and leases.stands(replica) then
    leases.retire(peer, false, lease_end)
    has_ended = true
  else
    missing[#missing + 1] = { peer, lease_end }
  end
end
return { there, missing, has_ended }
