"""Handing a file over once its reader has pressed Allow on its card.

The card names the stored answer, so any replica can do it. The card goes last, so after a crash it
can be pressed again.
"""

from urllib.parse import unquote

from msgspec.structs import replace

from turnkeeper import ChatHost, File, Inbound, PlatformError, Rejected, Route
from turnkeeper_adapters.chat.teams import content
from turnkeeper_adapters.chat.teams.connector import Connector
from turnkeeper_adapters.chat.teams.settings import TeamsSettings
from turnkeeper_adapters.kit import TRANSFER_DEADLINE, Json, Rest, child, string

_PLACE_IS_TAKEN = (404, 409, 416)


class Consents:
    def __init__(self, settings: TeamsSettings, host: ChatHost, connector: Connector) -> None:
        self.drive = Rest(host, "OneDrive", "file_hosts")
        self._settings = settings
        self._host = host
        self._connector = connector

    async def settle(self, activity: Json, press: Inbound) -> None:
        route, value = Route(self._host.name, press.chat, press.thread), child(activity, "value")
        if string(value, "action") == "accept":
            try:
                file = await self._file(string(child(value, "context"), "receipt"), press)
                card = await self._upload(file, child(value, "uploadInfo"))
            except PlatformError as error:
                self._host.warn("a file was not handed over", chat=press.chat, reason=error.reason)
                await self._connector.post(route, content.text(self._settings.file_failed))
                return
            if card is None:
                return
            await self._connector.post(route, card)
        if offer := string(activity, "replyToId"):
            await self._connector.delete(route, offer)

    async def _file(self, receipt: str, press: Inbound) -> File:
        """A client can send any receipt, so it is looked for only in the chat of the press."""
        part_id, _, key = receipt.partition(" ")
        if len(fields := [unquote(each) for each in key.split("/")]) == 4:
            asked = replace(press, scope=fields[1], id=fields[3])
            for part in (await self._host.settled(asked, 0)).replies:
                if part.id == part_id and part.files:
                    return part.files[0]
        raise Rejected("it is no longer stored")

    async def _upload(self, file: File, place: Json) -> Json | None:
        """The file's own card. None for a press that Teams repeats because the upload is slow."""
        url = self.drive.trusted_url(string(place, "uploadUrl"), self._settings.file_hosts)
        whole = {"Content-Range": f"bytes 0-{len(file.data) - 1}/{len(file.data)}"}
        response = await self.drive.request(
            "PUT", url, data=file.data, headers=whole, deadline=TRANSFER_DEADLINE
        )
        if response.status in _PLACE_IS_TAKEN:
            return None
        if response.status not in (200, 201):
            raise Rejected(f"OneDrive refused it ({response.status})")
        return content.attached(
            f"{content.FILE_CARD}info",
            name=string(place, "name"),
            contentUrl=string(place, "contentUrl"),
            content={key: string(place, key) for key in ("uniqueId", "fileType")},
        )
