"""A Bot API server on loopback, written from the API's documentation, and the user's side too."""

import asyncio
import io
import json
import threading
from collections import defaultdict, deque
from itertools import count
from types import SimpleNamespace

from aiohttp import web
from PIL import Image

TOKEN = "123456:Not-a-real_token"
MEGABYTE = 2**20
PATIENCE = 90


class Rejected(Exception):
    def reply(self):
        code, description, *seconds = self.args
        body = {"ok": False, "error_code": code, "description": description}
        waiting = {"parameters": {"retry_after": seconds[0]}} if seconds else {}
        return web.json_response(body | waiting, status=code)


def require(holds, complaint):
    if not holds:
        raise Rejected(400, f"Bad Request: {complaint}")


def units(text):
    return len(text.encode("utf-16-le")) // 2


class StandIn:
    def __init__(self, local_folder=None, tls=None):
        self.local_folder = local_folder
        self.ids, self.updates, self.files = count(1), [], {}
        self.messages, self.sent, self.fetched, self.alerts = {}, [], [], {}
        self.faults = defaultdict(deque)
        """By method, what its next calls meet: a `Rejected`, "drop", "html", or an event."""
        self.calls = defaultdict(int)
        self.barred_until, self.too_early, self.polls = defaultdict(float), 0, 0
        self.changed = threading.Condition()
        self.loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=50 * MEGABYTE)
        app.router.add_route("*", "/bot{token}/{method}", self._handle)
        app.router.add_get("/file/bot{token}/documents/{file}", self._handle)
        self.runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        self.loop.run_until_complete(self.runner.setup())
        self.loop.run_until_complete(
            web.TCPSite(self.runner, "127.0.0.1", 0, ssl_context=tls).start()
        )
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.runner.addresses[0][1]}"
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def close(self):
        asyncio.run_coroutine_threadsafe(self._shut(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    async def _shut(self):
        await self.runner.cleanup()
        polls = asyncio.all_tasks() - {asyncio.current_task()}
        for task in polls:
            task.cancel()
        await asyncio.gather(*polls, return_exceptions=True)

    def write(self, user, *, language="en", group=None, reply_to=None, **content):
        """A user's message. Returns its id."""
        with self.changed:
            sender = {"id": user, "is_bot": False, "first_name": "A", "language_code": language}
            chat = {"id": group, "type": "group"} if group else {"id": user, "type": "private"}
            quoted = {"reply_to_message": self.messages[reply_to]} if reply_to else {}
            message = self._record(chat, {"from": sender, **quoted, **content})
            self.updates.append({"update_id": message["message_id"], "message": message})
        return message["message_id"]

    def edit(self, message, **changes):
        """With no changes, this is how a reaction arrives."""
        with self.changed:
            self.messages[message] |= changes
            self.updates.append(
                {"update_id": next(self.ids), "edited_message": dict(self.messages[message])}
            )

    def press(self, user, sent, label):
        """Press a button of the bot's message. Returns the press's id."""
        rows = json.loads(sent.fields["reply_markup"])["inline_keyboard"]
        (data,) = (key["callback_data"] for row in rows for key in row if key["text"] == label)
        require(len(data.encode()) <= 64, "BUTTON_DATA_INVALID")
        with self.changed:
            sender, number = {"id": user, "is_bot": False, "first_name": "A"}, next(self.ids)
            press = {"id": str(number), "from": sender, "chat_instance": "1", "data": data}
            press["message"] = self.messages[sent.id]
            self.updates.append({"update_id": number, "callback_query": press})
        return str(number)

    def document(self, data, name="scan.mp4", *, sized=True):
        file_id = f"file{next(self.ids)}"
        self.files[file_id] = data
        size = {"file_size": len(data)} if sized else {}
        return {"file_id": file_id, "file_unique_id": file_id, "file_name": name, **size}

    def wait(self, until):
        with self.changed:
            assert self.changed.wait_for(until, PATIENCE), "the bot did not do it"

    def quoting(self, message):
        return [sent for sent in self.sent if sent.quotes == message]

    def reply(self, message, number=1):
        """The bot's nth message that quotes this one."""
        self.wait(lambda: len(self.quoting(message)) >= number)
        return self.quoting(message)[number - 1]

    def _record(self, chat, content):
        message = {"message_id": next(self.ids), "date": 1, "chat": chat, **content}
        self.messages[message["message_id"]] = {
            key: value for key, value in message.items() if key != "reply_to_message"
        }
        return message

    async def _handle(self, request):
        method, fields = request.match_info.get("method", "download"), await request.post()
        self.calls[method] += 1
        self._tell()
        try:
            if request.match_info["token"] != TOKEN:
                raise Rejected(401, "Unauthorized")
            if (wait := self.barred_until[fields.get("chat_id")] - self.loop.time()) > 0:
                self.too_early += 1
                raise Rejected(429, "Too Many Requests", int(wait) + 1)
            match self.faults[method].popleft() if self.faults[method] else None:
                case Rejected() as rejection:
                    if rejection.args[0] == 429 and "chat_id" in fields:
                        self.barred_until[fields["chat_id"]] = self.loop.time() + rejection.args[2]
                    raise rejection
                case "drop":
                    request.transport.abort()
                    return web.Response()
                case "html":
                    return web.Response(status=502, text=f"<h1>Bad gateway: {request.url}</h1>")
                case threading.Event() as gate:
                    while not gate.is_set():
                        await asyncio.sleep(0.01)
            if method == "download":
                return web.Response(body=self.files[request.match_info["file"]])
            if not hasattr(self, f"_{method}"):
                raise Rejected(404, "Not Found")
            result = await getattr(self, f"_{method}")(fields)
            return web.json_response({"ok": True, "result": result})
        except Rejected as rejection:
            return rejection.reply()
        finally:
            self._tell()

    def _tell(self):
        with self.changed:
            self.changed.notify_all()

    async def _getMe(self, fields):
        return {"id": 123456, "is_bot": True, "first_name": "Pleura", "username": "pleura_bot"}

    async def _getUpdates(self, fields):
        self.polls += 1
        mine, end = self.polls, self.loop.time() + int(fields.get("timeout", 0))
        with self.changed:
            self.updates = [
                u for u in self.updates if u["update_id"] >= int(fields.get("offset", 0))
            ]
        while not self.updates and self.loop.time() < end:
            if self.polls != mine:
                raise Rejected(409, "Conflict: terminated by other getUpdates request")
            await asyncio.sleep(0.01)
        allowed = json.loads(fields["allowed_updates"])
        return [update for update in self.updates[:100] if update.keys() & allowed]

    async def _getFile(self, fields):
        file_id = fields["file_id"]
        self.fetched.append(file_id)
        require(file_id in self.files, "invalid file_id")
        path = f"documents/{file_id}"
        if self.local_folder:
            path = self.local_folder / TOKEN.replace(":", "~") / path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.files[file_id])
        else:
            require(len(self.files[file_id]) <= 20 * MEGABYTE, "file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": str(path)}

    async def _sendMessage(self, fields):
        require(fields.get("text", "").strip(), "message text is empty")
        require(units(fields["text"]) <= 4096, "message is too long")
        return self._deliver(fields, fields["text"], None)

    async def _sendPhoto(self, fields):
        data = fields[fields["photo"].removeprefix("attach://")].file.read()
        picture = Image.open(io.BytesIO(data))
        require(units(fields.get("caption", "")) <= 1024, "message caption is too long")
        require(len(data) <= 10 * MEGABYTE, "file is too big")
        require(sum(picture.size) <= 10_000, "PHOTO_INVALID_DIMENSIONS")
        require(max(picture.size) <= 20 * min(picture.size), "PHOTO_INVALID_DIMENSIONS")
        return self._deliver(fields, fields.get("caption", ""), picture)

    async def _sendMediaGroup(self, fields):
        album = json.loads(fields["media"])
        require(2 <= len(album) <= 10, "an album must include 2-10 items")
        return [await self._sendPhoto({**fields, **one, "photo": one["media"]}) for one in album]

    async def _answerCallbackQuery(self, fields):
        require(len(fields.get("text", "")) <= 200, "MESSAGE_TOO_LONG")
        self.alerts[fields["callback_query_id"]] = fields.get("text")
        return True

    def _deliver(self, fields, text, picture):
        quote, chat = json.loads(fields.get("reply_parameters", "{}")), int(fields["chat_id"])
        found = not quote or quote["message_id"] in self.messages
        require(
            found or quote.get("allow_sending_without_reply"), "message to be replied not found"
        )
        with self.changed:
            message = self._record({"id": chat, "type": "private"}, {"text": text})
            self.sent.append(
                SimpleNamespace(
                    id=message["message_id"],
                    chat=chat,
                    text=text,
                    picture=picture,
                    quotes=quote.get("message_id"),
                    fields=dict(fields),
                )
            )
        return message
