"""Draw birds of four made-up species, train on them, and explain one.

The README's picture is that explanation, after `partwise edit --name` for each part.

python examples/drawn_birds.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

import partwise

RED, YELLOW, BLUE = (200, 45, 35), (235, 195, 50), (60, 100, 175)
BROWN, CREAM, BLACK = (125, 90, 60), (235, 225, 205), (35, 32, 35)
SPECIES = {  # the head, the breast, the wing, and whether the wing has bars
    "Redcap": (RED, CREAM, BROWN, True),
    "Blackcap": (BLACK, CREAM, BROWN, False),
    "Goldbreast": (BLACK, YELLOW, BLUE, True),
    "Bluebird": (BLUE, RED, BLUE, False),
}
SIDE = 224


def bird(species: str, random: np.random.Generator) -> Image.Image:
    """On a transparent square of 800 px, facing right."""
    *colours, has_bars = SPECIES[species]
    head, breast, wing = (tuple(np.add(x, random.integers(-18, 18, 3)).tolist()) for x in colours)
    image = Image.new("RGBA", (800, 800))
    draw, dark = ImageDraw.Draw(image), tuple(value * 6 // 10 for value in wing)
    lift = int(random.integers(-40, 40))
    for x in (385, 455):
        draw.line([(x, 520), (x - 15, 600), (x + 5, 680)], BLACK, 10, "curve")
        draw.line([(x - 30, 690), (x + 5, 680), (x + 50, 692)], BLACK, 9)
    for feather in range(4):
        tip = (45 + 9 * feather, 500 + lift + 17 * feather)
        draw.polygon([(290, 410), tip, (tip[0] + 8, tip[1] + 22), (300, 490)], wing, dark, 3)
    draw.ellipse((235, 270, 610, 555), breast)
    draw.polygon([(660, 205), (755, 238), (662, 262)], (70, 60, 50))
    draw.ellipse((480, 145, 680, 340), head)
    draw.ellipse((598, 200, 636, 238), "white")
    draw.ellipse((605, 206, 632, 233), "black")
    draw.polygon([(490, 265), (370, 275), (170, 455), (370, 460), (495, 385)], wing)
    for feather in range(6):
        draw.line([(430 + 9 * feather, 290 + 20 * feather), (185 + 25 * feather, 450)], dark, 4)
    for x in (360, 420) if has_bars else ():
        draw.line([(x - 10, 300), (x + 30, 415)], "white", 15)
    return image


def photograph(species: str, random: np.random.Generator) -> Image.Image:
    tones = random.integers((50, 90, 50), (190, 200, 220)) + random.normal(0, 22, (6, 6, 1))
    scene = Image.fromarray(tones.clip(0, 255).astype(np.uint8))
    scene = scene.resize((2 * SIDE, 2 * SIDE), Image.Resampling.BICUBIC)
    for _ in range(random.integers(2, 7)):
        ends, width = random.integers(-100, 550, 4).tolist(), int(random.integers(3, 14))
        ImageDraw.Draw(scene).line(ends, tuple(random.integers(40, 110, 3).tolist()), width)
    scene = scene.filter(ImageFilter.GaussianBlur(random.uniform(2, 7)))
    side = int(random.integers(320, 440))
    drawn = bird(species, random).rotate(random.uniform(-20, 25), Image.Resampling.BICUBIC)
    drawn = (ImageOps.mirror(drawn) if random.random() < 0.5 else drawn).resize((side, side))
    scene.paste(drawn, tuple(random.integers(0, 2 * SIDE - side, 2).tolist()), drawn)
    return scene.resize((SIDE + 56, SIDE + 56), Image.Resampling.LANCZOS)


folder, random = Path(sys.argv[1]), np.random.default_rng(0)
for split, count in (("train", 20), ("test", 5)):
    for species in SPECIES:
        (folder / split / species).mkdir(parents=True)
        for number in range(count):
            photograph(species, random).save(folder / split / species / f"{number}.png")

model = partwise.train(folder, folder.with_name(f"{folder.name}-model"))
why = model.explain(folder / "test/Redcap/0.png")
print(why.sentence)
why.to_figure(items=4).savefig(folder / "explanation.png", dpi=150)
