load_from:
  - python_module: nextstop.pipelines.definitions
