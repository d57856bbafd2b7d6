-- List the replicas whose leases have not run out.

return call('ZRANGEBYSCORE', leases.key, now + 1, '+inf')
