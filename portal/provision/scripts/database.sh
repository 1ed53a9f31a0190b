# shellcheck shell=sh
# database NAME, with the password of its user on stdin.
read -r password
# An error would quote the statement, and so the password.
mariadb > /dev/null 2>&1 <<END || { echo 'Check that "sudo mariadb" lets root in.' >&2 && exit 1; }
CREATE DATABASE IF NOT EXISTS $1;
CREATE USER IF NOT EXISTS $1@localhost IDENTIFIED BY '$password';
ALTER USER $1@localhost IDENTIFIED BY '$password';
GRANT ALL ON $1.* TO $1@localhost;
END
