"""Draw a bank, an image's responses, or queries beside their matches.

  fastgabor show bank --bank serre
  fastgabor show responses photo.jpg --wavelength 3,6,12 --size 640
  fastgabor show matches pets.model new/rex.jpg -o rex.png

The picture goes to fastgabor-bank.png, fastgabor-responses.png or
fastgabor-matches.png, unless -o names another file.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fastgabor.cli import options
from fastgabor.cli.arguments import Arguments
from fastgabor.cli.models import load_recognizer
from fastgabor.cli.outputs import check_outputs, is_our_picture, save_picture
from fastgabor.io.errors import naming
from fastgabor.io.words import printable
from fastgabor.recognizers import make_recognizer

if TYPE_CHECKING:
    from PIL.Image import Image

_ENDINGS = (".png", ".jpg", ".jpeg", ".webp")
_LARGEST = 2048


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pictures = parser.add_subparsers(dest="picture", metavar="PICTURE", required=True)

    def picture(name: str, summary: str) -> argparse.ArgumentParser:
        own = pictures.add_parser(name, help=summary, description=f"Draw {summary}.")
        own.add_argument(
            "-o", "--output", help=f"PNG, JPEG or WebP (default: {_default_output(name)})"
        )
        own.add_argument("--overwrite", action="store_true", help="replace OUTPUT if it exists")
        own.set_defaults(misuse=own.error)
        return own

    options.add_bank(picture("bank", "the kernels of a bank, by default Hamilton's"))

    responses = picture("responses", "an image's response to each filter, by default Hamilton's")
    add = responses.add_argument
    add("image", metavar="IMAGE")
    add("--size", type=int, default=150, metavar="N", help="filter at this longest side (150)")
    options.add_bank(responses)

    matches = picture("matches", "each query beside the remembered images that match it best")
    add = matches.add_argument
    add("memory", metavar="MEMORY", help="a model from `train` (best or expert), or a folder")
    options.add_inputs(matches)
    add("--top", type=int, default=3, metavar="K", help="matches for each query (default: 3)")
    options.add_running(matches)


def run(arguments: Arguments) -> None:
    output = arguments.output or _default_output(arguments.picture)
    if Path(output).suffix.lower() not in _ENDINGS:
        arguments.misuse(f"the output must end in {', '.join(_ENDINGS)}; not {output!r}")
    given = [getattr(arguments, name, None) for name in ("image", "memory", "inputs")]
    is_earlier_default = not arguments.output and is_our_picture(output)
    check_outputs([output], given, overwrite=arguments.overwrite or is_earlier_default)
    picture = _matches(arguments, output) if arguments.picture == "matches" else _filters(arguments)
    save_picture(picture, output)
    print(f"Wrote {printable(output)}")


def _default_output(picture: str) -> str:
    return f"fastgabor-{picture}.png"


def _filters(arguments: Arguments) -> "Image":
    from fastgabor.filters.bank import GaborBank
    from fastgabor.images.reader import read_pixels
    from fastgabor.pictures.filters import draw_bank, draw_responses

    bank = options.chosen_bank(arguments) or GaborBank.hamilton()
    if arguments.picture == "bank":
        return draw_bank(bank)
    if not 1 <= arguments.size <= _LARGEST:
        arguments.misuse(f"--size must be from 1 to {_LARGEST:,}, not {arguments.size}")
    with naming(arguments.image):
        return draw_responses(read_pixels(arguments.image), bank, arguments.size)


def _matches(arguments: Arguments, output: str) -> "Image":
    from fastgabor.cli.streams import feature_stream
    from fastgabor.images.reader import open_images
    from fastgabor.pictures.matches import check_size, draw_matches

    queries = list(open_images(arguments.inputs)[1].images)
    check_outputs([output], queries, overwrite=True)
    with arguments.as_misuse():
        check_size(len(queries), arguments.top)
    stream, folder = feature_stream(arguments, output), Path(arguments.memory).parent
    if Path(arguments.memory).is_dir():
        model = make_recognizer("expert", n_jobs=arguments.jobs).fit_with(stream, arguments.memory)
    else:
        model = load_recognizer(arguments.memory).set_params(n_jobs=arguments.jobs)
    if not hasattr(model, "match"):
        raise ValueError(
            f"{arguments.memory}: {type(model).__name__} remembers no images; give their folder, "
            "or a model from `fastgabor train`, by default or with --recognizer expert"
        )
    examples = [[name, folder / name] for name in model.exemplar_names_]  # Their files are drawn.
    check_outputs([output], examples, overwrite=True)
    if arguments.skip_errors:
        batches = stream(queries, model.features_)
        if not (queries := [queries[index] for batch in batches for index in batch.indices]):
            raise ValueError("none of the queries could be read")
    return draw_matches(model, queries, arguments.top, folder)
