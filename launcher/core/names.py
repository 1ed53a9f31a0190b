"""These names are stored with runs. The models import this module, so it imports nothing."""

LOG = "output.log"  # A job writes its output to this file in the run's directory.
LOG_FILE = "log_file"  # This value of an imported run holds the name of its file.
HOSTS = "hosts"  # This trait holds a digest of the host names in an imported log.
