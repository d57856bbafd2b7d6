-- Start a lease.
--
-- ARGV[2]  replica
-- ARGV[3]  seconds
-- Returns  {now, peers, lost_at, writes}

local lease = leases.extend(ARGV[2], ARGV[3])
call('ZADD', prefix .. 'calls:' .. ARGV[2], 0, 'packs')
return lease
