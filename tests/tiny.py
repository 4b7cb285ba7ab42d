"""Small seeded models and data sets, made on the spot."""

import gzip
import json
import struct

import numpy as np
import torch
import transformers
from PIL import Image
from sentencepiece import SentencePieceProcessor

from trine.text.search import Sentence
from trine_training.text.data import END, learn_vocabulary

ENGLISH = ["red", "blue", "green", "small", "dog", "cat", "bird", "house", "runs", "sleeps"]
GERMAN = ["rot", "blau", "grün", "klein", "Hund", "Katze", "Vogel", "Haus", "rennt", "schläft"]
VOCABULARY = 96


def word_pairs(count, seed=0):
    """A language pair that translates word for word."""
    generator = np.random.default_rng(seed)
    rows = [generator.integers(len(ENGLISH), size=generator.integers(4, 7)) for _ in range(count)]
    return [tuple(" ".join(words[at] for at in row) for words in (ENGLISH, GERMAN)) for row in rows]


def save_t5(folder):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=VOCABULARY,
        d_model=64,
        d_kv=32,
        num_heads=3,  # so that heads × d_kv is not d_model
        d_ff=96,
        num_layers=3,
        num_decoder_layers=2,
        relative_attention_max_distance=20,
        eos_token_id=END,
        decoder_start_token_id=0,
        task_specific_params={"translation_en_to_de": {"prefix": "dog: "}},
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    with torch.no_grad():
        # With its first weights, T5 repeats its input token for ever. These vary, and end.
        for name, weight in model.named_parameters():
            if name.endswith((".o.weight", ".wo.weight")):
                weight *= 6
            elif "relative_attention_bias" in name or "layer_norm" in name:
                weight += torch.randn_like(weight) / 2
        model.shared.weight[END] *= -2.25
    model.save_pretrained(folder)
    (folder / "spiece.model").write_bytes(learn_vocabulary(word_pairs(200), [], 80))
    return model


def save_marian(folder, source="en", target="es", tags=(), activation="swish", spread=0.3):
    """As the hub has them: the ids are not SentencePiece's, and the last one pads and starts."""
    folder.mkdir()
    for side in ("source", "target"):
        (folder / f"{side}.spm").write_bytes(learn_vocabulary(word_pairs(200), [], 80))
    pieces = SentencePieceProcessor(str(folder / "source.spm")).id_to_piece(list(range(4, 80)))
    pieces = ["</s>", "<unk>", *reversed(pieces), *tags]
    pieces += [*(f"▁más{n}" for n in range(VOCABULARY - len(pieces) - 1)), "<pad>"]
    (folder / "vocab.json").write_text(json.dumps({x: at for at, x in enumerate(pieces)}))
    languages = {"source_lang": source, "target_lang": target}
    (folder / "tokenizer_config.json").write_text(json.dumps(languages))
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 96}
    config = transformers.MarianConfig(
        **{f"{stack}_{key}": sizes[key] for stack in ("encoder", "decoder") for key in sizes},
        vocab_size=VOCABULARY,
        d_model=64,
        activation_function=activation,
        scale_embedding=True,
        init_std=spread,
        pad_token_id=VOCABULARY - 1,
        decoder_start_token_id=VOCABULARY - 1,
        forced_eos_token_id=None,
    )
    model = transformers.MarianMTModel(config).eval()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "norm" in name or name.endswith("bias"):
                weight += torch.randn_like(weight) / 20
            elif "out_proj" in name or "fc2" in name:
                weight /= 2
        model.final_logits_bias.normal_(std=0.3)
        model.final_logits_bias[0, [0, -1]] += 4  # so that it ends, and would like to pad
    model.generation_config.bad_words_ids = [[VOCABULARY - 1]]
    model.generation_config.renormalize_logits = True
    model.save_pretrained(folder)
    return model


def sentences(count, beams, seed=0, vocabulary=VOCABULARY):
    generator = np.random.default_rng(seed)
    return [
        Sentence(
            [*generator.integers(4, vocabulary, generator.integers(1, 45)).tolist(), END],
            beams=int(generator.choice(beams)),
            longest_output=int(generator.integers(2, 50)),
        )
        for _ in range(count)
    ]


def write_idx(folder, count=200, height=8, width=10):
    """Class 3 is bright, and class 7 is dark."""
    generator = np.random.default_rng(0)
    labels = np.resize(np.array([3, 7], np.uint8), count)
    images = generator.integers(0, 20, (count, height, width), np.uint8)
    images[labels == 3] += 200
    folder.mkdir()
    header = struct.pack(">4I", 0x803, *images.shape)
    (folder / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()))
    (folder / "train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, count) + labels.tobytes()
    )
    return folder


def write_people(folder, count=120):
    """Two groups of friends. Age hints at the group, and the friends' ages settle it."""
    generator = np.random.default_rng(0)
    nodes, edges = ["id,age,member,churn"], ["source,target"]
    for person in range(count):
        age = round(40 + 10 * (person % 2) + generator.normal(0, 6), 1)
        nodes.append(f"p{person},{age},{generator.integers(2)},{('no', 'yes')[person % 2]}")
        friends = 2 * generator.integers(count // 2, size=4) + person % 2
        edges += [f"p{person},p{friend}" for friend in friends]
    (folder / "people.csv").write_text("\n".join(nodes) + "\n")
    (folder / "knows.csv").write_text("\n".join(edges) + "\n")
    return folder / "people.csv", folder / "knows.csv"


def write_tu(folder, count=60):
    """Rings, labelled 1, and paths, labelled -1."""
    files = {"A": [], "graph_indicator": [], "graph_labels": [], "node_labels": []}
    for graph in range(count):
        size, first, ring = 4 + graph % 5, len(files["node_labels"]) + 1, graph % 2
        for node in range(size):
            files["graph_indicator"].append(graph + 1)
            files["node_labels"].append(5 if node % 3 else 2)
            if ring or node < size - 1:
                files["A"].append(f"{first + node}, {first + (node + 1) % size}")
        files["graph_labels"].append(1 if ring else -1)
    folder.mkdir()
    for kind, lines in files.items():
        (folder / f"SHAPES_{kind}.txt").write_text("".join(f"{line}\n" for line in lines))
    return folder


def write_accounts(folder, count=300):
    """An account spends ten times what it pays by card, and 20 more on the team plan."""
    generator = np.random.default_rng(0)
    spend, edges = 20.0 * (np.arange(count) % 2), ["source,target,weight,kind"]
    for source, target in generator.integers(count, size=(count, 2)):
        weight, kind = round(generator.uniform(1, 4), 2), generator.choice(["card", "gift"])
        spend[source] += 10 * weight * (kind == "card" and source != target)
        edges.append(f"a{source},a{target},{weight},{kind}")
    nodes = ["id,email,plan,age,spend"]
    for at in range(count):
        age = generator.integers(18, 80) if at % 7 else ""
        nodes.append(f"a{at},a{at}@example.org,{('free', 'team')[at % 2]},{age},{spend[at]:.1f}")
    (folder / "accounts.csv").write_text("\n".join(nodes) + "\n")
    (folder / "payments.csv").write_text("\n".join(edges) + "\n")
    return folder / "accounts.csv", folder / "payments.csv"


def write_graph_lines(path, count=80):
    """Paths, whose target is their length plus the graph's own `heat`."""
    generator, lines = np.random.default_rng(0), []
    for at in range(count):
        size, heat = 2 + at % 5, round(generator.normal(0, 2), 2)
        graph = {
            "id": f"g{at}",
            "x": generator.normal(size=(size, 2)).round(2).tolist(),
            "edge_index": [[*range(size - 1)], [*range(1, size)]],
            "edge_attr": generator.random((size - 1, 1)).round(2).tolist(),
            "graph": {"heat": heat},
            "y": size + heat,
        }
        lines.append(json.dumps(graph) + "\n")
    path.write_text("".join(lines))
    return path


def write_molecules(path):
    """Chains on thirteen ring systems, with the number of their oxygen atoms."""
    rings = [f"C1{'C' * size}{last}1" for size in range(1, 7) for last in "CN"] + ["c1ccccc1"]
    chains = "C CC CCC CCCC CC(C)C OC OCC CC(O)C CCC(O)CC OCC(O) OCCC(O) OCC(O)C(O)".split()
    rows = (f"{chain}{ring},{chain.count('O')}\n" for ring in rings for chain in chains)
    path.write_text("smiles,oxygens\n" + "".join(rows))
    return path


def write_arrows(folder, count=100):
    """Red arrowheads on blue. The two classes differ only by a quarter turn."""
    generator = np.random.default_rng(0)
    for at in range(count):
        image = generator.integers(0, 12, (8, 8, 3), np.uint8) + np.uint8([0, 0, 200])
        for row in range(1, 4):
            image[row, 4 - row : 4 + row] = 230, 20, 20
        (own := folder / ("up", "left")[at % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.rot90(image, at % 2)).save(own / f"{at}.png")
    return folder
