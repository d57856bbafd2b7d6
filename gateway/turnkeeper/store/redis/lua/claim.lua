-- Retire replicas whose leases have run out, sweep, and take sessions that are due.
--
-- ARGV[2]  replica
-- ARGV[3]  JSON: a list of [adapter, the most sessions to take for it]
-- ARGV[4]  JSON: a stamp
-- Returns  {claims, unread, owned, next_due}, or nil if the lease has been ended

local replica, stamp = ARGV[2], cjson.decode(ARGV[4])
leases.check(stamp, writes_so_far)
if not leases.stands(replica) then return false end

-- Deletions go first, since a full Redis allows them.
sweep()
leases.reap(replica)

local claims, next_due = {}, false
for _, room in ipairs(cjson.decode(ARGV[3])) do
  local due, most = prefix .. 'due:' .. room[1], room[2]
  if most > 0 then
    local names = ripe(due, most)
    sessions.tokens_wanted = math.max(#names, 1)
    for _, name in ipairs(names) do claims[#claims + 1] = sessions.take(name, replica) end
  end
  local soonest = tonumber(call('ZRANGE', due, 0, 0, 'WITHSCORES')[2])
  if soonest then next_due = math.min(soonest, next_due or soonest) end
end
if #claims > 0 then leases.note(stamp, 'claim') end

local unread = call('SMEMBERS', prefix .. 'unread:' .. replica)
return { claims, unread, call('ZCARD', prefix .. 'owned:' .. replica), next_due }
