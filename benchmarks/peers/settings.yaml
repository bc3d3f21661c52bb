# The first tuning trial of every peer, on each corpus. pidgin is news text, with long sentences.
initial:
  tatoeba-short:
    {vocabulary: 4000, encoder_layers: 3, decoder_layers: 1, width: 128, feed_forward: 192,
     gated: true, deviation: 0.08, dropout: 0.0, batch_tokens: 1200, learning_rate: 0.003}
  multi30k:
    {vocabulary: 4000, encoder_layers: 3, decoder_layers: 1, width: 128, feed_forward: 256,
     gated: true, deviation: 0.06, dropout: 0.0, batch_tokens: 1200, learning_rate: 0.004}
  pidgin:
    {vocabulary: 2000, encoder_layers: 3, decoder_layers: 1, width: 128, feed_forward: 256,
     gated: true, deviation: 0.06, dropout: 0.0, batch_tokens: 1200, learning_rate: 0.003}

# Coordinate search: each trial changes the best configuration so far, by validation BLEU.
trials:
  - {}
  - {learning_rate: 0.0015}
  - {learning_rate: 0.006}
  - {dropout: 0.1}
  - {encoder_layers: 1, width: 64, feed_forward: 96, deviation: 0.11}
  - {batch_tokens: 700}
  - {decoder_layers: 2}
  - {deviation: 0.04, depth_scaling: true}  # a smaller initialization; each peer reads one key

# Dragoman's overrides of the recipe, and the epoch counts that time_to_quality.py tries in order.
dragoman:
  tatoeba-short:
    epoch_counts: [1, 2, 3, 4]
    overrides:
      bpe.size: 4000
      transformer.encoder_layers: 1
      transformer.width: 64
      transformer.feed_forward: 96
      transformer.heads: 2
      train.batch_size: 2000
      optimiser.muon_learning_rate: 0.03
  multi30k:
    epoch_counts: [1, 2, 3, 4]
    overrides:
      bpe.size: 4000
      transformer.encoder_layers: 1
      transformer.decoder_layers: 1
      transformer.width: 96
      transformer.feed_forward: 128
      transformer.dropout: 0.0
      train.batch_size: 900
      train.split_tokens: 0.0
      train.backwards: 0.0
      optimiser.learning_rate: 0.005
      optimiser.muon_learning_rate: 0.03
  pidgin:
    epoch_counts: [2, 3, 4, 6, 9, 13]
    overrides: {bpe.size: 2000, transformer.decoder_layers: 1, train.batch_size: 1200}
