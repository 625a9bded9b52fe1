"""Small labelled sets: noisy stripes, whose direction is the class."""

import re
from html.parser import HTMLParser

import numpy as np
from PIL import Image


def stripes(angle, seed, noise=0.4):
    rng = np.random.default_rng([round(angle), seed])
    rows, columns = np.mgrid[:32, :40]
    along = columns * np.cos(np.radians(angle)) + rows * np.sin(np.radians(angle))
    values = np.cos(along / 0.7 + rng.uniform(0, 1)) + rng.normal(0, noise, rows.shape)
    return np.clip(128 + 60 * values, 0, 255).astype(np.uint8)


def striped_set(counts, noise=0.4, first=0):
    """Images and labels, from the number of images of each class."""
    angles = {label: 180 * place / len(counts) for place, label in enumerate(counts)}
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [stripes(angles[label], seed, noise) for seed, label in enumerate(labels, first)], labels


def write_set(folder, counts, noise=0.4, first=0):
    for number, (image, label) in enumerate(zip(*striped_set(counts, noise, first), strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{number:03}.png")
    return folder


def row(text, name):
    """The numbers in the line of a printed table that starts with `name`."""
    line = next(line for line in text.splitlines() if line.startswith(f"{name}  "))
    return [float(number) for number in re.findall(r"\d+\.?\d*", line[len(name) :])]


class Page(HTMLParser):
    """A report's tags, text and pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.sources, self.attributes = set(), "", [], set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def self_contained(self):
        inline = all(source.startswith("data:image/") for source in self.sources)
        return inline and "url(" not in self.text and not self.tags & {"script", "link"}
