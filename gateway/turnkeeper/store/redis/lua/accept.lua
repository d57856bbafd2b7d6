-- Dedupe and store messages, and claim their sessions or make them due. Called by write.lua.
--
-- request  an Accept: replica, items, claim, cursor
-- Returns  {results, claims, mail}, where mail is a list of {session, {number, key, body}}

-- Those of the current request, which are not safe until their sessions are owned or due.
local created

-- Whether it has no work, and so is about to get its first. Only such a session has an expiry.
local function wake_if_idle(name, latest, owner)
  if owner and owner ~= '' then return false end
  if not latest then return call('ZCARD', prefix .. 'inbox:' .. name) == 0 end
  if call('PERSIST', sessions.key(name)) == 0 then return false end
  call('PERSIST', prefix .. 'history:' .. name)
  return true
end

local function record(item, session, label)
  created[#created + 1] = item
  local message = messages.create(item.key, item.body, item.tags, session, given(label) and label)
  messages.append(message, { item.entry })
  if session == '' then messages.relabel(message, label, true, settings.unrecorded_files) end
  for _, quota in ipairs(item.quotas) do messages.trim(quota[1], quota[2]) end
end

-- Returns nothing if the inbox is full. Otherwise the mail, the session's owner if it has one, and
-- its head if it was idle.
local function post(item, may_claim)
  local name, inbox = item.session, prefix .. 'inbox:' .. item.session
  local head = sessions.head(name)
  local latest, owner = head[4], head[7] ~= '' and head[7]
  local was_idle = item.inbox_limit > 0 and wake_if_idle(name, latest, owner)
  if not was_idle and call('ZCARD', inbox) >= item.inbox_limit then return end
  local instead = was_idle and may_claim and given(item.if_idle) and item.if_idle
  record(item, name, instead and instead.label or item.label)
  local mail = { (latest or 0) + 1, item.key, instead and instead.mail or item.body }
  call('HSET', sessions.key(name), 'latest_mail', mail[1], 'mail:' .. item.key, mail[3])
  call('ZADD', inbox, mail[1], item.key)
  if owner then call('SADD', prefix .. 'unread:' .. owner, name) end
  if instead then head.history = instead.history end
  return mail, owner, was_idle and head
end

-- The history comes last in the claim, if it was asked for.
local function take(name, replica, head, inbox)
  local most = head and head.history
  local history = most and {} or false
  if most and most > 0 then history = call('LRANGE', prefix .. 'history:' .. name, -most, -1) end
  local claim = sessions.take(name, replica, head, head and inbox or nil)
  claim[10] = history
  return claim
end

local function move_cursor(cursor, replica)
  if call('HGET', leases.locks, cursor.lock) == replica then
    for key, value in pairs(cursor.values) do state.put(cursor.space, key, value) end
  end
end

local function accept_all(request)
  local replica = request.replica
  local results, claims, mail = {}, {}, {}
  local unowned, heads, inboxes, turned_away = {}, {}, {}, false
  local may_claim = request.claim and leases.stands(replica)

  for i, item in ipairs(request.items) do
    local name = item.session
    results[i] = 'stored'
    if messages.load(item.key) then
      call('HINCRBY', messages.key(item.key), 'duplicates', 1)
      results[i] = 'duplicate'
    elseif not given(name) then
      record(item, '', item.label)
    else
      local posted, owner, head = post(item, may_claim)
      if not posted then
        results[i], turned_away = 'full', true
      elseif owner == replica then
        mail[#mail + 1] = { name, posted }
      elseif owner then
        wake_replicas()
      elseif inboxes[name] then
        table.insert(inboxes[name], posted)
      else
        unowned[#unowned + 1], heads[name], inboxes[name] = name, head, { posted }
      end
    end
  end

  for i, name in ipairs(unowned) do
    if may_claim then
      claims[i] = take(name, replica, heads[name], inboxes[name])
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
