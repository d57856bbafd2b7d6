-- Start a lease.
--
-- ARGV[2]  replica
-- ARGV[3]  seconds
-- Returns  {now, peers, lost_at, writes}

return leases.extend(ARGV[2], ARGV[3])
