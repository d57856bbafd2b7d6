"""OneDrive, at an origin of its own. Its URLs carry their own permission."""

from uuid import uuid4

from tests.fakes.platform import FakePlatform, respond


class FakeDrive(FakePlatform):
    def __init__(self):
        super().__init__()
        self.items = {}
        """Each one's bytes, or None while its upload is open."""

    def add_routes(self, router):
        router.add_get("/download/{item}", self._download)
        router.add_put("/upload/{item}", self._upload)

    def add(self, name, data=None):
        self.items[item := str(uuid4())] = data
        about = {"uniqueId": item, "fileType": name.rpartition(".")[2]}
        return item, about, f"{self.url}/personal/Documents/{item}"

    async def _download(self, request):
        data = self.items.get(request.match_info["item"])
        answer = respond(data) if data is not None else respond({}, 404)
        return await self.handle(request, "download", dict(request.headers), lambda: answer)

    async def _upload(self, request):
        item, data = request.match_info["item"], await request.read()

        def perform():
            if "Authorization" in request.headers:
                return respond({"error": {"code": "unauthenticated"}}, 401)
            if self.items.get(item, b"") is not None:
                return respond({"error": {"code": "itemNotFound"}}, 404)
            if request.headers.get("Content-Range") != f"bytes 0-{len(data) - 1}/{len(data)}":
                return respond({"error": {"code": "invalidRange"}}, 416)
            self.items[item] = data
            return respond({"id": item, "size": len(data)}, 201)

        return await self.handle(request, "upload", dict(request.headers), perform)
