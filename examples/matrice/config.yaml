# A server in the place of Matrice's Kubernetes agent. Start it with CLUSTER_ID,
# MATRICE_ACCESS_KEY_ID and MATRICE_SECRET_ACCESS_KEY in its environment.
queues:
  - name: matrice
    limit: {gpus: 8}
bridges:
  matrice:
    queue: matrice
    namespaces: [matrice-*]
