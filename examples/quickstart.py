"""Calls each family on a running server: python examples/quickstart.py [URL]"""

import sys
from pathlib import Path

import httpx

url = sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000"
with httpx.Client(base_url=f"{url}/v1", timeout=60) as client:

    def post(path, headers=None, **body):
        return client.post(path, json=body, headers=headers).raise_for_status()

    reply = post("translate", text=["Good morning!", "Where is it?"], source="en", target="de")
    print([each["text"] for each in reply.json()["translations"]])

    print(post("graphs/nodes", model="cora", nodes=[0]).json()["predictions"][0]["label"])

    atoms = [{"id": name, "label": "CNO".index(name[0])} for name in ("C", "N", "O1", "O2")]
    bonds = [{"source": "N", "target": name} for name in ("C", "O1", "O2")]
    reply = post("graphs/classify", model="mutag", graphs=[{"nodes": atoms, "links": bonds}])
    print(reply.json()["predictions"][0])

    reply = post("graphs/explain", graph={"smiles": "NCCc1ccc(O)c(O)c1"}, top=3)
    print(reply.json()["prediction"], reply.json()["influences"])

    grid = post("images/sample", {"Accept": "image/png"}, model="fashion-gan", count=16, seed=7)
    Path("samples.png").write_bytes(grid.content)
    print("Wrote samples.png")
