"""Workers read and change files on a cluster for a person, as that person's Unix user."""
