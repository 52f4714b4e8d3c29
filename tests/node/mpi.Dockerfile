FROM localhost/python
RUN apt-get install -qq -y --no-install-recommends openmpi-bin python3-mpi4py openssh-server openssh-client >/dev/null \
    && apt-get clean
