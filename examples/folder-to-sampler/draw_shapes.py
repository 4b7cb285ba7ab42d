"""Writes 400 small pictures of discs and squares: python draw_shapes.py FOLDER"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

random.seed(0)
for name, draw in (
    ("disc", ImageDraw.ImageDraw.ellipse),
    ("square", ImageDraw.ImageDraw.rectangle),
):
    (folder := Path(sys.argv[1]) / name).mkdir(parents=True, exist_ok=True)
    for number in range(200):
        image, size = Image.new("L", (16, 16)), random.randint(6, 10)
        x, y = (random.randint(1, 14 - size) for _ in range(2))
        draw(ImageDraw.Draw(image), (x, y, x + size, y + size), fill=random.randint(160, 255))
        image.save(folder / f"{number}.png")
