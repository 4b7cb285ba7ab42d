"""Calls each family on a running server: python examples/quickstart.py [URL]"""

import sys

import networkx as nx

import trine

with trine.Client(*sys.argv[1:]) as client:
    reply = client.translate(["Good morning!", "Where is it?"], "en", "de")
    print([each.text for each in reply.translations])

    print(client.classify_nodes(nodes=[0], model="cora").predictions[0]["label"])

    nitromethane = nx.Graph([("N", "C"), ("N", "O1"), ("N", "O2")])
    nx.set_node_attributes(nitromethane, {"C": 0, "N": 1, "O1": 2, "O2": 2}, "label")
    print(client.classify_graphs([nitromethane], model="mutag").predictions[0])

    why = client.explain("NCCc1ccc(O)c(O)c1", top=3)
    print(why.prediction, why.influences)

    client.sample(label="Sneaker", seed=7, model="fashion-gan")[0].save("sneaker.png")
    print("Wrote sneaker.png")
