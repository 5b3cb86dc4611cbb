"""Serve an image classifier's checkpoint, from any version of MXNet, over HTTP on this machine.

curl --data-binary @photo.jpg http://127.0.0.1:8000
"""

import argparse
import json
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

import mxnet as mx

Classifier = Callable[[bytes], list[dict[str, float]]]


def load(prefix: str, epoch: int, shape: list[int], mean: float, scale: float) -> Classifier:
    graph, weights, statistics = mx.model.load_checkpoint(prefix, epoch)
    # A graph that was saved in training ends in a loss, whose labels a prediction never reads.
    labels = [name for name in graph.list_arguments() if name.endswith("label")]
    module = mx.mod.Module(graph, label_names=labels)
    module.bind([("data", (1, *shape))], [(name, (1,)) for name in labels], for_training=False)
    module.set_params(weights, statistics)
    channels, height, width = shape

    def classify(file: bytes) -> list[dict[str, float]]:
        image = mx.image.imresize(mx.image.imdecode(file, flag=int(channels == 3)), width, height)
        batch = (image.astype("float32").transpose((2, 0, 1)).expand_dims(0) - mean) * scale
        module.forward(mx.io.DataBatch([batch]))
        scores = module.get_outputs()[0].asnumpy().ravel()
        return [{"class": int(i), "score": float(scores[i])} for i in scores.argsort()[::-1][:5]]

    return classify


def make_server(classify: Classifier, port: int) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                file = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = HTTPStatus.OK, classify(file)
            except (mx.MXNetError, ValueError) as error:
                status, reply = HTTPStatus.BAD_REQUEST, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    return HTTPServer(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", help="of PREFIX-symbol.json and PREFIX-EPOCH.params")
    parser.add_argument("epoch", type=int)
    parser.add_argument("--shape", type=int, nargs=3, default=[3, 32, 32], metavar=("C", "H", "W"))
    parser.add_argument("--mean", type=float, default=0, help="subtracted from pixels in [0, 255]")
    parser.add_argument("--scale", type=float, default=1 / 255, help="which are then multiplied")
    parser.add_argument("--port", type=int, default=8000)
    options = parser.parse_args()

    classify = load(options.prefix, options.epoch, options.shape, options.mean, options.scale)
    with make_server(classify, options.port) as server:
        print(f"POST an image to http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
