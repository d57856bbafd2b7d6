-- Let gateways use the namespace. It follows restoring.lua.

call('DEL', leases.key)
call('HDEL', counters, 'restoring', 'packed_until')
return true
