name: fastgabor
display_name: fastgabor
contributions:
  commands:
    - id: fastgabor.scribbles
      title: Segment from scribbles
      python_name: fastgabor.napari_plugin.scribbles:ScribblesPanel
    - id: fastgabor.segments
      title: Segment by texture
      python_name: fastgabor.napari_plugin.unsupervised:SegmentsPanel
    - id: fastgabor.maps
      title: Feature maps
      python_name: fastgabor.napari_plugin.unsupervised:MapsPanel
  widgets:
    - command: fastgabor.scribbles
      display_name: Segment from scribbles
    - command: fastgabor.segments
      display_name: Segment by texture
    - command: fastgabor.maps
      display_name: Feature maps
