"""PyG, PyTorch and CTranslate2 behind LitServe or FastAPI, answering as Trine does."""

import base64
import json

import litserve
import numpy as np
import torch
import typer
import uvicorn
from fastapi import FastAPI, Request, Response

from benchmarks import ct2, twins
from benchmarks.pyg import Batch, Data
from benchmarks.pyg import nn as pyg
from trine.images import png
from trine.images.networks import Draw
from trine_training.images.gan import LATENT_WIDTH


def prediction(labels: list[str], row: list[float]) -> dict:
    return {
        "label": labels[row.index(max(row))],
        "probabilities": dict(zip(labels, row, strict=True)),
    }


def tensors(graph: dict) -> tuple[torch.Tensor, torch.Tensor]:
    x, edges = np.array(graph["x"], np.float32), np.array(graph["edge_index"], np.int64)
    return torch.from_numpy(x), torch.from_numpy(edges)


class Peer(litserve.LitAPI):
    model_name: str
    threads: int

    def setup(self, device):
        torch.set_num_threads(self.threads)
        self.network = twins.network(self.model_name)
        self.labels = twins.spec_of(self.model_name).labels

    def batch(self, inputs):
        return inputs


class Molecules(Peer):
    def setup(self, device):
        super().setup(device)
        self.logits = twins.gin_in_pyg(self.network)

    def decode_request(self, request):
        return Data(*tensors(request["graphs"][0]))

    def predict(self, graphs):
        return self.logits(Batch.from_data_list(graphs)).softmax(1).tolist()

    def encode_response(self, row):
        return {"predictions": [prediction(self.labels, row)]}


class Samples(Peer):
    def decode_request(self, request):
        return Draw(request["seed"], 0, request["label"])

    def predict(self, draws):
        noise = np.stack(
            [draw.generator().standard_normal(LATENT_WIDTH, np.float32) for draw in draws]
        )
        images = self.network(torch.from_numpy(noise), torch.tensor([draw.label for draw in draws]))
        return list(((images + 1) * 127.5).round().byte().permute(0, 2, 3, 1).numpy())

    def encode_response(self, image):
        return {"images": [{"png": base64.b64encode(png.encode(image)).decode()}]}


class Translations(Peer):
    def setup(self, device):
        self.translator = ct2.Translator(self.model_name, self.threads, 1)

    def decode_request(self, request):
        return request["text"]

    def predict(self, texts):
        return self.translator(texts, batch=-(-len(texts) // self.threads))

    def encode_response(self, text):
        return {"translations": [{"text": text}]}


def node_app() -> FastAPI:
    app, labels, layers = FastAPI(), twins.spec_of("cora").labels, []
    for ours in twins.network("cora").layers:
        layers.append(theirs := pyg.GCNConv(ours.linear.in_features, ours.linear.out_features))
        theirs.lin.weight, theirs.bias = ours.linear.weight, ours.bias

    @app.get("/health")
    def health():
        return "ok"

    @app.post("/v1/graphs/nodes")
    async def nodes(request: Request):  # untyped, since validation would only slow it
        x, edges = tensors((await request.json())["graph"])
        hidden = layers[0](x / x.sum(1, keepdim=True), edges).relu()
        rows = enumerate(layers[1](hidden, edges).softmax(1).tolist())
        return Response(
            json.dumps({"predictions": [{"id": i, **prediction(labels, r)} for i, r in rows]})
        )

    return app


def main(model: str, workers: int, threads: int, batch: int, port: int = 8000) -> None:
    """`model` is a bundled model's name, or the folder of CTranslate2's T5-small."""
    if model == "cora":
        torch.set_num_threads(threads)
        return uvicorn.run(node_app(), port=port, access_log=False)
    kinds = {"mutag": (Molecules, "graphs/classify"), "fashion-gan": (Samples, "images/sample")}
    kind, path = kinds.get(model, (Translations, "translate"))
    api = kind(max_batch_size=batch, batch_timeout=0.002, api_path=f"/v1/{path}")
    api.model_name, api.threads = model, threads
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=workers, fast_queue=True)
    return server.run(
        "127.0.0.1", port, num_api_servers=1, log_level="error", generate_client_file=False
    )


if __name__ == "__main__":
    typer.run(main)
