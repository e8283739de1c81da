"""Serves a compiled graph on loopback. Each answer names the evidence of the program that gave it.

python serve.py ../softmax.assay
curl -H 'Content-Type: application/json' -d '{"x": [[1, 2, 3]]}' localhost:8000/run
curl localhost:8000/evidence
"""

import argparse
from typing import Any

import assay
import flask
import numpy as np
import waitress


def listed(array: Any) -> Any:
    """JSON has no infinities and no NaN, so those are strings."""
    return np.where(np.isfinite(array), array.astype(object), array.astype(str)).tolist()


def application(program: assay.Program) -> flask.Flask:
    app = flask.Flask("assay")
    app.config["MAX_CONTENT_LENGTH"] = 16 << 20
    evidence = program.evidence.record.seal.hash

    @app.post("/run")
    def run() -> Any:
        try:
            outputs = program(**flask.request.get_json())
        except (assay.Error, OverflowError, RecursionError, TypeError, ValueError) as error:
            return {"error": str(error), "evidence": evidence}, 400
        return {
            "outputs": {name: listed(each) for name, each in outputs.items()},
            "evidence": evidence,
        }

    @app.get("/evidence")
    def record() -> Any:
        return flask.Response(program.evidence.json, mimetype="application/json")

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="Serves a compiled graph on loopback.")
    parser.add_argument("graph", help="a .assay, .onnx or .mlir file")
    parser.add_argument("--weights", help="a .safetensors file")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one")
    options = parser.parse_args()
    app = application(assay.compile(options.graph, weights=options.weights))
    server = waitress.create_server(app, host="127.0.0.1", port=options.port)
    print(f"http://127.0.0.1:{server.effective_port}", flush=True)
    server.run()


if __name__ == "__main__":
    main()
