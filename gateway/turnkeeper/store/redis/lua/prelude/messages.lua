-- message:<key>         hash: body, tags, session, label, duplicates, step_cost, and if it is
--                       closed expires_at and files_expire_at. Once it is packed, its body is
--                       empty, and it has pieces, a count, and 1, 2, …; see packing.py
-- timeline:<key>        list of entries, after any that are packed
-- steps:<key>           hash: a step's key -> its head
-- step-bodies:<key>     hash: a step's key -> its body, until they are spent
-- tag:<tag>             sorted set: messages, by when they were recorded
-- label:<label>         sorted set: messages, by when the label was put on
-- closed-label:<label>  sorted set: those of them that are closed, by when they expire
-- closed                sorted set: all closed messages, by when they expire
--
-- A record is swept, not left to Redis to expire, since it has to leave its indexes too.

local messages = { closed = prefix .. 'closed' }

function messages.key(key)
  return prefix .. 'message:' .. key
end

function messages.delete(key)
  local tags, label = unpack(call('HMGET', messages.key(key), 'tags', 'label'))
  call('ZREM', messages.closed, key)
  call('DEL', messages.key(key), prefix .. 'timeline:' .. key, prefix .. 'steps:' .. key,
    prefix .. 'step-bodies:' .. key)
  for _, tag in ipairs(tags and cjson.decode(tags) or {}) do
    call('ZREM', prefix .. 'tag:' .. tag, key)
  end
  if label then
    call('ZREM', prefix .. 'label:' .. label, key)
    call('ZREM', prefix .. 'closed-label:' .. label, key)
  end
end

-- A record's label and whether it is closed, or nil. An expired one is deleted, to free its key.
function messages.load(key)
  local exists, label, expires_at =
    unpack(call('HMGET', messages.key(key), 'duplicates', 'label', 'expires_at'))
  if has_passed(expires_at) then return messages.delete(key) end
  if exists then return { key = key, label = label, closed = expires_at } end
end

function messages.create(key, body, tags, session, label)
  local fields = { 'body', body, 'tags', cjson.encode(tags), 'duplicates', 0, 'session', session }
  if label then fields[9], fields[10] = 'label', label end
  call('HSET', messages.key(key), unpack(fields))
  for _, tag in ipairs(tags) do call('ZADD', prefix .. 'tag:' .. tag, tick(), key) end
  if label then call('ZADD', prefix .. 'label:' .. label, tick(), key) end
  files.follow(key, nil)
  return { key = key, label = label or false }
end

function messages.append(message, entries)
  call_with_all('RPUSH', prefix .. 'timeline:' .. message.key, entries)
end

local function move_label(key, old, new)
  if old then call('ZREM', prefix .. 'label:' .. old, key) end
  if new then
    call('ZADD', prefix .. 'label:' .. new, tick(), key)
    call('HSET', messages.key(key), 'label', new)
  else
    call('HDEL', messages.key(key), 'label')
  end
end

function messages.relabel(message, label, closed, keep_files)
  local key = message.key
  label = given(label) and label
  if label ~= message.label then move_label(key, message.label, label) end
  if message.closed and message.label then
    call('ZREM', prefix .. 'closed-label:' .. message.label, key)
  end
  if closed then
    tick() -- No two close at one time, so that a time is a place in `closed`.
    local expires_at = after(settings.retention)
    local files_expire_at = math.min(after(keep_files), expires_at)
    call('HSET', messages.key(key), 'expires_at', expires_at, 'files_expire_at', files_expire_at)
    call('ZADD', messages.closed, expires_at, key)
    if label then call('ZADD', prefix .. 'closed-label:' .. label, expires_at, key) end
    files.follow(key, files_expire_at)
  elseif message.closed then
    call('HDEL', messages.key(key), 'expires_at', 'files_expire_at')
    call('ZREM', messages.closed, key)
    files.follow(key, nil)
  end
end

function messages.is_live(key)
  local exists, expires_at = unpack(call('HMGET', messages.key(key), 'duplicates', 'expires_at'))
  return exists and not has_passed(expires_at)
end

function messages.packed(key, pieces)
  if not pieces then return false end
  local numbers = {}
  for i = 1, tonumber(pieces) do numbers[i] = i end
  local found = call('HMGET', messages.key(key), unpack(numbers))
  for i = 1, #numbers do found[i] = found[i] or '' end
  return table.concat(found)
end

-- {key, body, entries, label, duplicates, what is packed or nil}
function messages.read(key)
  local body, label, duplicates, pieces =
    unpack(call('HMGET', messages.key(key), 'body', 'label', 'duplicates', 'pieces'))
  local entries = call('LRANGE', prefix .. 'timeline:' .. key, 0, -1)
  return { key, body, entries, label, duplicates, messages.packed(key, pieces) }
end

-- The keys of unexpired messages in an index. `range` is ZRANGE or ZREVRANGE.
function messages.page(range, index, limit, offset)
  local page, rank = {}, 0
  while #page < limit do
    local keys = call(range, index, rank, rank + math.min(offset + limit - #page, 1000) - 1)
    if #keys == 0 then break end
    rank = rank + #keys
    for _, key in ipairs(keys) do
      if messages.is_live(key) then
        if offset > 0 then offset = offset - 1 else page[#page + 1] = key end
      end
    end
  end
  return page
end

function messages.read_all(keys)
  local records = {}
  for i, key in ipairs(keys) do records[i] = messages.read(key) end
  return records
end

-- Delete all but the latest `most` records with a tag.
function messages.trim(tag, most)
  local surplus = call('ZRANGE', prefix .. 'tag:' .. tag, 0, -most - 1)
  for _, key in ipairs(surplus) do messages.delete(key) end
end

function messages.sweep()
  for _, key in ipairs(ripe(messages.closed, settings.sweep_step)) do messages.delete(key) end
end
