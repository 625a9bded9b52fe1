"""The only classes that a model file can name.

A name here is part of the format and never changes, though its class may move.

An estimator is stored as its parameters and those entries of `__getstate__()` whose names end in
an underscore. If it has any, its `_check_state()` must raise ValueError unless they are safe to
use. A kind of feature is stored as its fields, which it checks itself.
"""

import pkgutil

OWN = {
    "Recognizer": "fastgabor.recognizers.kernel_ridge.recognizer:Recognizer",
    "ArtmapRecognizer": "fastgabor.recognizers.papers.artmap:ArtmapRecognizer",
    "ExpertRecognizer": "fastgabor.recognizers.papers.expert:ExpertRecognizer",
    "PixelClassifier": "fastgabor:PixelClassifier",
    "Inspector": "fastgabor:Inspector",
    "Detector": "fastgabor:Detector",
    "TunedARTMAP": "fastgabor.recognizers.papers.tuned_artmap:TunedARTMAP",
    "WidePCA": "fastgabor.recognizers.papers.pca:WidePCA",
    "FuzzyART": "artmap_nb:FuzzyART",
    "FuzzyARTMAP": "artmap_nb:FuzzyARTMAP",
    "NearestSubspaceMatcher": "artmap_nb:NearestSubspaceMatcher",
    "GaborFeatures": "fastgabor:GaborFeatures",
    "GaborBank": "fastgabor:GaborBank",
    "Linear": "fastgabor.features.linear:Linear",
    "Energy": "fastgabor.features.energy:Energy",
    "Edges": "fastgabor.features.edges:Edges",
    "C1": "fastgabor.features.c1:C1",
    "Texture": "fastgabor.features.texture:Texture",
    "Signature": "fastgabor.features.signature:Signature",
    "SurfaceSignature": "fastgabor.recognizers.kernel_ridge.surfaces:SurfaceSignature",
    "TwoViews": "fastgabor.recognizers.papers.views:TwoViews",
}

# These answer from their documented attributes alone, and with NumPy. `checks` knows their shapes.
SCIKIT_LEARN = {
    "Pipeline": "sklearn.pipeline:Pipeline",
    "StandardScaler": "sklearn.preprocessing:StandardScaler",
    "PCA": "sklearn.decomposition:PCA",
    "LinearSVC": "sklearn.svm:LinearSVC",
    "LogisticRegression": "sklearn.linear_model:LogisticRegression",
}


def class_named(name: str) -> type | None:
    """The class that a file means by `name`, imported only now."""
    place = (OWN | SCIKIT_LEARN).get(name)
    return None if place is None else pkgutil.resolve_name(place)


def name_of_class(kind: type) -> str | None:
    """The name of exactly this class. A subclass has none, as it would load as its parent."""
    for name, place in (OWN | SCIKIT_LEARN).items():
        if place.endswith(f":{kind.__name__}") and class_named(name) is kind:
            return name
    return None
