"""Other packages as ask/tell optimisers, to be named in a job file as "module:Class"."""
