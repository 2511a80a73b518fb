# A queue whose jobs run private images as an ordinary user. Put in your registry, and the file
# that `docker login` wrote, then:
#
#   export BERTH_HOME=~/berth
#   berth server --kubeconfig ~/.kube/config --config examples/private-image/config.yaml
registries:
  - host: registry.example.com
kubernetes:
  createNamespaces: true
  pullSecrets:
    - {name: team-registry, file: /etc/berth/docker-config.json}
queues:
  - name: vision
    jobNamespace: vision
    pullSecrets: [team-registry]
    listedRegistriesOnly: true
    template: unprivileged
templates:
  - name: unprivileged
    spec:
      securityContext: {runAsUser: 1000, runAsGroup: 1000}
      volumes:
        - {name: scratch, emptyDir: {}}
      containers:
        - name: main
          securityContext: {allowPrivilegeEscalation: false}
          env:
            - {name: HOME, value: /scratch}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
