# yaml-language-server: $schema=data_catalog.schema.json
# Paths are relative to this file. `evenmatch check` lists what is wrong; `evenmatch run` runs it.

output: runs

datasets:
  spring:
    manifest: rallies/spring/manifest.csv   # columns: subject, path, and the labels
    # embeddings: rallies/spring/embeddings.npy   # or `scores:`, in place of photos
    # columns: {subject: person_id}               # our name, then the file's
    # values: {gender: {F: female, M: male}}      # as typed, then as meant
  # autumn:
  #   manifest: rallies/autumn/manifest.csv
  # incoming:                                     # each matching folder is a rally
  #   pattern: incoming/*
  #   manifest: manifest.csv

matchers:
  sface: sface   # built in: `evenmatch models download sface`; or a plug-in, or a matcher file

studies:
  baseline:
    datasets: [spring]
    by: [race, gender]

  # correction:          # fit a transform on one rally, and validate it on another
  #   fit: spring
  #   datasets: [autumn]
  #   methods: [auto, svd]
  #   by: [race, gender]

  # nightly:             # under `evenmatch serve`
  #   datasets: [incoming]
  #   by: [race, gender]
  #   schedule: "0 2 * * *"
  #   limits: {fmr_ratio: 3}   # or nist-800-63a
