"""The REST API, as a bot's token sees it. Each route's name is the one that faults aim at."""

import json
import mimetypes
from collections import defaultdict
from functools import partial

from aiohttp import web

from tests.fakes.mattermost.sockets import Sockets
from tests.fakes.mattermost.world import World, new_id
from tests.fakes.platform import FakePlatform

_PENDING_LASTS = 30_000
_EMOJI = ("eyes", "turtle", "+1")
_ROUTES = {
    "me": "GET /users/me",
    "users": "POST /users/ids",
    "channels": "GET /users/{user}/channels",
    "typing": "POST /users/{user}/typing",
    "history": "GET /channels/{channel}/posts",
    "create": "POST /posts",
    "post": "GET /posts/{post}",
    "thread": "GET /posts/{post}/thread",
    "patch": "PUT /posts/{post}/patch",
    "delete": "DELETE /posts/{post}",
    "react": "POST /reactions",
    "upload": "POST /files",
    "download": "GET /files/{file}",
}


class AppError(Exception):
    def __init__(self, status, code):
        self.status = status
        self.body = {"id": code, "message": code, "request_id": new_id(), "status_code": status}


def forbidden():
    return AppError(403, "api.context.permissions.app_error")


class FakeMattermost(FakePlatform):
    token = "9xuqwrwgstrb3mzrxb83nb357a"

    def __init__(self, path=""):
        super().__init__()
        self.sockets = Sockets(self)
        self.world = World(self.sockets.publish)
        self.max_post_size = 16_383
        self.revoked = False
        self.takes_files = True
        self.denied = defaultdict(set)
        """For "read", "post" and "react": the channels in which the bot lacks that permission."""
        self.reactions = defaultdict(set)
        self.pending = {}
        self._path = path

    @property
    def base_url(self):
        return self.url + self._path

    def knows(self, token):
        return token == self.token and not self.revoked

    def shown(self, channel):
        posts = self.world.visible(channel["id"])
        return [post for post in posts if post["user_id"] == self.world.bot["id"]]

    def refuse(self, method, status, code, **aim):
        return self.answer(method, AppError(status, code).body, status, **aim)

    def throttle(self, method, seconds, **aim):
        headers = {"Retry-After": str(seconds), "X-Ratelimit-Remaining": "0"}
        return self.answer(method, b"limit exceeded\n", 429, headers=headers, **aim)

    def add_routes(self, router):
        root = f"{self._path}/api/v4"
        router.add_get(f"{root}/websocket", self._socket)
        for name, route in _ROUTES.items():
            method, path = route.split()
            router.add_route(method, root + path, partial(self._serve, name))
        router.add_route("*", "/{path:.*}", self._elsewhere)

    async def _elsewhere(self, request):
        if not request.path.startswith(self._path):
            raise web.HTTPFound(self._path + request.path)
        if request.path.startswith(f"{self._path}/api/"):
            return _response(AppError(404, "api.context.404.app_error").body, 404)
        return web.Response(text="<!doctype html><title>Mattermost</title>")

    async def _socket(self, request):
        return await self.handle(request, "socket", {}, lambda: self.sockets.serve(request))

    async def _serve(self, name, request):
        params = {**request.query, **request.match_info}
        if name == "upload":
            params |= await _uploaded(request)
        elif request.can_read_body:
            body = await request.json()
            params |= body if isinstance(body, dict) else {"ids": body}

        def perform():
            try:
                if not self.knows(request.headers.get("Authorization", "")[len("Bearer ") :]):
                    raise AppError(401, "api.context.session_expired.app_error")
                body = getattr(self, f"_{name}")(params)
                return _response(body, 201 if name in ("create", "upload") else 200)
            except AppError as error:
                return _response(error.body, error.status)

        return await self.handle(request, name, params, perform)

    def _may(self, permission, channel_id):
        is_member = self.world.bot["id"] in self.world.members[channel_id]
        if not is_member or channel_id in self.denied[permission]:
            raise forbidden()
        return self.world.channels[channel_id]

    def _found(self, post_id, permission="read"):
        post = self.world.posts.get(post_id)
        if not post or post["delete_at"]:
            raise AppError(404, "app.post.get.app_error")
        self._may(permission, post["channel_id"])
        return post

    def _own(self, post_id):
        if (post := self._found(post_id, "post"))["user_id"] != self.world.bot["id"]:
            raise forbidden()
        return post

    def _checked(self, message):
        if len(message) > self.max_post_size:
            raise AppError(400, "model.post.is_valid.message_length.app_error")
        return message

    def _me(self, params):
        return self.world.bot

    def _users(self, params):
        return [self.world.users[each] for each in params["ids"] if each in self.world.users]

    def _channels(self, params):
        """It is streamed, so "[" and a 200 are out before the server finds that there are none."""
        world = self.world
        ours = [it for it in world.channels.values() if world.bot["id"] in world.members[it["id"]]]
        none = AppError(404, "app.channel.get_channels.not_found.app_error").body
        return [it for it in ours if not it["delete_at"]] or f"[{json.dumps(none)}".encode()

    def _typing(self, params):
        self._may("post", params["channel_id"])
        return {"status": "OK"}

    def _history(self, params):
        channel_id = self._may("read", params["channel"])["id"]
        if since := int(params.get("since", 0)):
            return self.world.since(channel_id, since)
        page, per_page = int(params.get("page", 0)), min(int(params.get("per_page", 60)), 200)
        return self.world.page(
            channel_id, page, per_page, params.get("before"), params.get("after")
        )

    def _create(self, params):
        world, pending = self.world, params.get("pending_post_id", "")
        channel = self._may("post", params["channel_id"])
        if channel["delete_at"]:
            raise AppError(400, "api.post.create_post.can_not_post_to_deleted.error")
        earlier = self.pending.get(pending) if pending else None
        if earlier and world.now() - earlier["create_at"] < _PENDING_LASTS:
            return world.for_client(earlier)
        root = world.posts.get(params.get("root_id"))
        if params.get("root_id") and (not root or root["delete_at"] or root["root_id"]):
            raise AppError(400, "api.post.create_post.root_id.app_error")
        self.pending[pending] = post = world.say(
            channel,
            self._checked(params["message"]),
            author=world.bot,
            root=root,
            props=params.get("props") or {},
            file_ids=params.get("file_ids") or [],
        )
        return {**world.for_client(post), "pending_post_id": pending}

    def _post(self, params):
        return self.world.for_client(self._found(params["post"]))

    def _thread(self, params):
        is_up = params.get("direction") == "up"
        start = (int(params["fromCreateAt"]), params.get("fromPost", "")) if is_up else None
        per_page = int(params.get("perPage", 200))
        return self.world.thread(self._found(params["post"]), per_page, start)

    def _patch(self, params):
        post = self._own(params["post"])
        self.world.edit(post, self._checked(params["message"]))
        return self.world.for_client(post)

    def _delete(self, params):
        self.world.delete(self._own(params["post"]))
        return {"status": "OK"}

    def _react(self, params):
        if params["user_id"] != self.world.bot["id"]:
            raise AppError(403, "api.reaction.save_reaction.user_id.app_error")
        post = self._found(params["post_id"], "react")
        if params["emoji_name"] not in _EMOJI:
            raise AppError(404, "app.emoji.get_by_name.no_result")
        self.reactions[post["id"]].add(params["emoji_name"])
        post["update_at"] = self.world.now()
        return params

    def _upload(self, params):
        if not self.takes_files:
            raise AppError(403, "api.file.attachments.disabled.app_error")
        if not params["data"]:
            raise AppError(400, "api.file.upload_file.read_request.app_error")
        self._may("post", params["channel_id"])
        name = params["filename"].rpartition("/")[2]
        info = self.world.file(name, mimetypes.guess_type(name)[0] or "", params["data"])
        return {"file_infos": [info], "client_ids": []}

    def _download(self, params):
        if params["file"] not in self.world.files:
            raise AppError(404, "api.file.get_file_info.app_error")
        return self.world.files[params["file"]][1]


def _response(body, status):
    """Clients know JSON by a content type with no charset."""
    if isinstance(body, bytes):
        return web.Response(body=body, status=status)
    return web.Response(
        body=json.dumps(body).encode(), status=status, content_type="application/json"
    )


async def _uploaded(request):
    """Either a form, or the bare bytes with the rest in the query."""
    if request.content_type != "multipart/form-data":
        return {"data": await request.read()}
    form = await request.post()
    with form["files"].file as file:
        data = file.read()
    return {"channel_id": form["channel_id"], "filename": form["files"].filename, "data": data}
