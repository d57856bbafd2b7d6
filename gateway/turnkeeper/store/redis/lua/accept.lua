-- Dedupe and store messages, and claim their sessions or make them due. Called by write.lua.
--
-- request  an Accept: replica, items, claim, cursor
-- Returns  {results, claims, mail}, where mail is a list of {session, {number, key, body}}

-- Those of the current request, which are not safe until their sessions are owned or due.
local created

-- Returns the result, and the session's owner and latest mail as they were.
local function record_item(item)
  if messages.load(item.key) then
    call('HINCRBY', messages.key(item.key), 'duplicates', 1)
    return 'duplicate'
  end
  local closed = not given(item.session)
  if not closed and call('ZCARD', prefix .. 'inbox:' .. item.session) >= item.inbox_limit then
    return 'full'
  end
  local head = closed and {} or call('HMGET', sessions.key(item.session), 'owner', 'latest_mail')
  created[#created + 1] = item
  local message = messages.create(item.key, item.body, item.tags, closed and '' or item.session)
  messages.append(message, { item.entry })
  messages.relabel(message, item.label, closed, settings.unrecorded_files)
  for _, quota in ipairs(item.quotas) do messages.trim(quota[1], quota[2]) end
  return 'stored', head[1], head[2]
end

-- Returns the mail's number, and the session's owner if it has one.
local function post(item, owner, latest)
  local name, key = item.session, sessions.key(item.session)
  local number = (latest or 0) + 1
  call('HSET', key, 'latest_mail', number, 'mail:' .. item.key, item.body)
  call('ZADD', prefix .. 'inbox:' .. name, number, item.key)
  if owner and owner ~= '' then
    call('SADD', prefix .. 'unread:' .. owner, name)
    return number, owner
  end
  if call('PERSIST', key) == 1 then call('PERSIST', prefix .. 'history:' .. name) end
  return number, nil
end

local function move_cursor(cursor, replica)
  if call('HGET', leases.locks, cursor.lock) == replica then
    for key, value in pairs(cursor.values) do state.put(cursor.space, key, value) end
  end
end

local function accept_all(request)
  local replica = request.replica
  local results, claims, mail = {}, {}, {}
  local unowned, is_listed, turned_away = {}, {}, false

  for i, item in ipairs(request.items) do
    local result, last_owner, latest = record_item(item)
    results[i] = result
    turned_away = turned_away or results[i] == 'full'
    if results[i] == 'stored' and given(item.session) then
      local number, owner = post(item, last_owner, latest)
      if owner == replica then
        mail[#mail + 1] = { item.session, { number, item.key, item.body } }
      elseif owner then
        wake_replicas()
      elseif not is_listed[item.session] then
        is_listed[item.session] = true
        unowned[#unowned + 1] = item.session
      end
    end
  end

  local may_claim = #unowned > 0 and request.claim and leases.stands(replica)
  for i, name in ipairs(unowned) do
    if may_claim then
      claims[i] = sessions.take(name, replica)
    else
      call('ZADD', sessions.due_key(name), 'LT', tick(), name)
      wake_replicas()
    end
  end

  if given(request.cursor) and not turned_away then move_cursor(request.cursor, replica) end
  return { results, claims, mail }
end

-- Or the next delivery would be acknowledged as a duplicate of a message that nothing will run.
local function undo(item)
  try('HDEL', messages.key(item.key), 'duplicates')
  pcall(messages.delete, item.key)
  pcall(files.follow, item.key, after(settings.released_files))
  if given(item.session) then
    try('ZREM', prefix .. 'inbox:' .. item.session, item.key)
    try('HDEL', sessions.key(item.session), 'mail:' .. item.key)
  end
end

local function accept(request)
  created = {}
  local is_done, result = pcall(accept_all, request)
  if is_done then return result end
  for _, item in ipairs(created) do undo(item) end
  error(result, 0)
end
