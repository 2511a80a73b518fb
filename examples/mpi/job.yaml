# An all-reduce over three replicas, with one rank on each:
#
#   mpicc -o examples/mpi/allreduce examples/mpi/allreduce.c
#   berth run -f examples/mpi/job.yaml
#
# On Kubernetes, add an image that has the same MPI. It needs no sshd.
name: allreduce
sync: .
replicas: 3
cpu: 0.5
mpi: true
command: [mpirun, ./allreduce]
