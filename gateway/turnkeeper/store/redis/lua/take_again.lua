-- Claim a session anew for its owner, if the token holds.
--
-- ARGV[2]  session
-- ARGV[3]  token
-- Returns  a claim, or nil

local name = ARGV[2]
local owner, token = unpack(call('HMGET', sessions.key(name), 'owner', 'token'))
if token == '' or token ~= ARGV[3] then return false end

require_memory(0)
call('SREM', prefix .. 'unread:' .. owner, name)
return sessions.take(name, owner)
