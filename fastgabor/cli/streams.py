"""Features of many images for a command, with progress shown and bad files named."""

from collections.abc import Callable, Generator

from fastgabor.cli.arguments import Arguments
from fastgabor.extraction.extractor import Extractor
from fastgabor.extraction.kind import Kind
from fastgabor.extraction.progress import Progress
from fastgabor.extraction.results import Batch
from fastgabor.io.errors import ImageError
from fastgabor.io.inputs import Images
from fastgabor.storage.collisions import refuse_collisions

Stream = Callable[[Images, Kind], Generator[Batch, None, None]]


def feature_stream(arguments: Arguments, output: str | None = None) -> Stream:
    """A function that yields batches in order, as --skip-errors, --quiet and --jobs ask.

    It refuses images that `output` would replace. A pattern, a list or a table shows which files
    it names only when it is opened here.
    """

    def stream(images: Images, features: Kind) -> Generator[Batch, None, None]:
        inputs = features.reader.open(images)
        refuse_collisions([output] if output else [], [inputs])
        arguments.total += len(inputs)
        progress = Progress(len(inputs), show=not arguments.quiet)
        extractor = Extractor(
            features, on_error="skip" if arguments.skip_errors else "raise", n_jobs=arguments.jobs
        )
        batches = extractor.batches(inputs, progress=progress)
        try:
            for batch in batches:
                for failure in batch.failures:
                    arguments.skip(failure, progress.say)
                yield batch
        except ImageError as error:
            raise ImageError(f"{error} (--skip-errors goes on without it)") from error
        finally:
            batches.close()

    return stream
