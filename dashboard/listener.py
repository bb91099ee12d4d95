"""waitress, set up for heartbeats and for large uploads."""

import copy
import socket
from typing import Any

from flask import Flask
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import create_server

from outerfold.dashboard.access import Keys

MOST_BYTES_WITHOUT_TOKEN = 2**20


def web_server(app: Flask, keys: Keys, listener: socket.socket) -> Any:
    # Heartbeats must get through whatever else is asked; waitress's defaults hang at 100 connections.
    server: Any = create_server(
        app,
        sockets=[listener],
        threads=16,
        connection_limit=1000,
        asyncore_use_poll=True,
        max_request_body_size=app.config["MAX_CONTENT_LENGTH"],
        clear_untrusted_proxy_headers=False,
    )
    for_strangers = copy.copy(server.adj)
    for_strangers.max_request_body_size = MOST_BYTES_WITHOUT_TOKEN

    class Parser(HTTPRequestParser):
        """waitress spools a whole body to disk before the app sees its token, so a stranger could fill the disk."""

        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if not keys.knows(self.headers.get("AUTHORIZATION", "").rpartition(" ")[2]):
                self.adj = for_strangers

    server.channel_class = type("Channel", (HTTPChannel,), {"parser_class": Parser})
    return server
