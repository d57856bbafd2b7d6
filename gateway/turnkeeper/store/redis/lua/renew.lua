-- Extend a lease, unless it has been ended.
--
-- ARGV[2]  replica
-- ARGV[3]  seconds
-- ARGV[4]  JSON: a stamp
-- Returns  {now, peers, lost_at, writes}, or nil

leases.check(cjson.decode(ARGV[4]), writes_so_far)
return leases.stands(ARGV[2]) and leases.extend(ARGV[2], ARGV[3])
