"""The napari plugin. Only napari imports its modules, since they need Qt."""
