"""An HTTPS server on loopback that the API server can call."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def tls_server(plane, answer):
    """Yields the port. `answer` turns a request's path and body into a status and JSON or text."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = answer(
                self.path, self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            body = text.encode() if isinstance(text, str) else text
            # The API server hangs up when its own client does.
            with contextlib.suppress(OSError):
                self.send_response(status)
                is_json = self.command == "POST"
                self.send_header("Content-Type", "application/json" if is_json else "text/plain")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.certificate, plane.key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
