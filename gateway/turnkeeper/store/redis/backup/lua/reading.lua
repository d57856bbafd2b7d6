-- What the scripts that read for a backup share.

local ENOUGH = 256 * 1024
local bytes_read = 0

local function weighed(values)
  for _, value in ipairs(values) do bytes_read = bytes_read + (value and #value or 0) end
  return values
end

local function number(text)
  return tonumber(text) or false
end

-- {key, body, entries, tags, duplicates, label, labelled_at, expires_at, files_expire_at,
--  {heads, bodies} or nil, step_cost, what is packed or nil, session}, or nil
local function read_message(key)
  local body, tags, duplicates, label, expires_at, files_expire_at, step_cost, session, pieces =
    unpack(weighed(call('HMGET', messages.key(key), 'body', 'tags', 'duplicates', 'label',
      'expires_at', 'files_expire_at', 'step_cost', 'session', 'pieces')))
  if not duplicates or has_passed(expires_at) then return false end
  local entries = weighed(call('LRANGE', prefix .. 'timeline:' .. key, 0, -1))
  local since = label and (tonumber(call('ZSCORE', prefix .. 'label:' .. label, key)) or now)
  local heads = weighed(call('HGETALL', prefix .. 'steps:' .. key))
  local steps = #heads > 0 and { heads, weighed(call('HGETALL', prefix .. 'step-bodies:' .. key)) }
  return { key, body or '', entries, tags or '[]', tonumber(duplicates), label, since,
    number(expires_at), number(files_expire_at), steps, tonumber(step_cost) or 0,
    weighed({ messages.packed(key, pieces) })[1], session }
end

-- {digests, expires_at, whether they wait for their message}, or nil
local function read_files(owner)
  local digests = call('HKEYS', files.key(owner))
  if #digests == 0 then return false end
  local waits_until = number(call('ZSCORE', files.unrecorded, owner))
  return { digests, waits_until or number(call('ZSCORE', files.closed, owner)), waits_until and 1 }
end

-- A reply for each argument, until enough has been read for one script.
local function read_each(read)
  local found = {}
  for i = 2, #ARGV do
    found[i - 1] = read(ARGV[i])
    if bytes_read >= ENOUGH then break end
  end
  return found
end
