database: handbook
extracted_at: 2026-06-01T06:00:00+00:00
documents: 3
chunks: 118
substrate:
  embeddings: {provider: local, name: shop-embedder, vector_dim: 384}
  processing: {chunk_size: 400}
