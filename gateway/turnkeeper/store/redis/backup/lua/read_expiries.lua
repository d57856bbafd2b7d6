-- Find when values of state expire.
--
-- ARGV[2]    space
-- ARGV[3..]  keys
-- Returns    for those that still have a value, {key, expires_at or nil}

local space, live = ARGV[2], {}
for i = 3, #ARGV do
  local expires_at = tonumber(call('ZSCORE', state.expiring, state_member(space, ARGV[i])))
  if call('HEXISTS', state.key(space), ARGV[i]) == 1 and not has_passed(expires_at) then
    live[#live + 1] = { ARGV[i], expires_at or false }
  end
end
return live
