# shellcheck shell=sh
# enroot URL_OF_THE_RELEASE VERSION
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
chmod 755 "$folder"
for package in enroot enroot+caps; do
    file=${package}_$2-1_$(dpkg --print-architecture).deb
    curl --fail --silent --show-error --location --proto =https --output "$folder/$file" "$1/$file"
done
apt_get install --yes --no-install-recommends --no-remove "$folder"/*.deb
