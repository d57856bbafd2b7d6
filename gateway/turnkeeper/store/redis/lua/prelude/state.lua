-- state:<space>   hash: key -> value
-- state-expiring  sorted set: "<length of space>:<space><key>", by when the value expires

local state = { expiring = prefix .. 'state-expiring' }

function state.key(space)
  return prefix .. 'state:' .. space
end

local function state_member(space, key)
  return #space .. ':' .. space .. key
end

function state.expired(space, key)
  return has_passed(call('ZSCORE', state.expiring, state_member(space, key)))
end

-- Without a value it deletes, and without a ttl it keeps for good.
function state.put(space, key, value, ttl)
  if value then
    call('HSET', state.key(space), key, value)
  else
    call('HDEL', state.key(space), key)
  end
  if value and ttl then
    call('ZADD', state.expiring, after(ttl), state_member(space, key))
  else
    call('ZREM', state.expiring, state_member(space, key))
  end
end

function state.sweep()
  for _, member in ipairs(ripe(state.expiring, settings.sweep_step)) do
    local length, both = string.match(member, '^(%d+):(.*)$')
    state.put(string.sub(both, 1, length), string.sub(both, length + 1), nil)
  end
end

local function sweep()
  messages.sweep()
  files.sweep()
  state.sweep()
end
