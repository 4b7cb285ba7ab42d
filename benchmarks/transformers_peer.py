"""T5-small in `transformers` behind FastAPI. It imports nothing else, since its start is timed."""

import sys

import uvicorn
from fastapi import FastAPI
from transformers import AutoTokenizer, T5ForConditionalGeneration

checkpoint, prompt, _, port = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(checkpoint, local_files_only=True)
model = T5ForConditionalGeneration.from_pretrained(checkpoint, local_files_only=True)
app = FastAPI()


@app.get("/health")
def health():
    return "ok"


@app.post("/v1/translate")
def translate(body: dict):
    batch = tokenizer([prompt + text for text in body["text"]], return_tensors="pt", padding=True)
    texts = tokenizer.batch_decode(model.generate(**batch, max_new_tokens=256), True)
    return {"translations": [{"text": text} for text in texts]}


uvicorn.run(app, port=int(port), access_log=False)
