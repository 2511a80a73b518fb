#!/usr/bin/env bash
# Packs the programs that are built in BUILD into a .deb in FOLDER, and prints its path.
# DEBFULLNAME and DEBEMAIL name its maintainer. DPKG_DEB_COMPRESSOR_TYPE is dpkg-deb's own.
set -euo pipefail

if (($# != 2)); then
  echo "usage: packaging/make-deb.sh BUILD FOLDER" >&2
  exit 2
fi
build=$(realpath "$1") folder=$(realpath "$2") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
root=$work/debian/berth
maintainer="${DEBFULLNAME:-Berth maintainers} <${DEBEMAIL:-berth@maintainers.invalid}>"
version=$("$build/berth" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
date=$(date -Ru -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")

DESTDIR=$root cmake --install "$build" --prefix /usr >/dev/null
cd "$root"
strip --remove-section=.comment --remove-section=.note usr/libexec/berth/*

# Debian's own places and forms.
mkdir lib
mv usr/lib/systemd lib
rmdir usr/lib
mv usr/share/zsh/{site-functions,vendor-completions}
manual=usr/share/doc/berth
install -D -m 600 $manual/examples/berth-server.env etc/default/berth-server
install -D -m 600 $manual/examples/berth-agent.env etc/default/berth-agent
rm $manual/LICENSE
install -m 644 "$here/debian/copyright" $manual
install -D -m 644 "$here/debian/lintian-overrides" usr/share/lintian/overrides/berth
printf 'berth (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
  "$version" "$version" "$maintainer" "$date" >$manual/changelog
gzip -9n $manual/changelog usr/share/man/man1/berth.1
chmod -R u+w,go-w,go+rX usr

# dpkg-shlibdeps wants to stand in a source package.
printf 'Source: berth\n\nPackage: berth\nArchitecture: any\n' >../control
mkdir DEBIAN
depends=$(cd "$work" && dpkg-shlibdeps -O "$root"/usr/libexec/berth/berth{,d})
control=$(<"$here/debian/control.in")
control=${control/@VERSION@/"$version"}
control=${control/@ARCHITECTURE@/"$architecture"}
control=${control/@MAINTAINER@/"$maintainer"}
control=${control/@SIZE@/"$(du -sk --apparent-size . | cut -f1)"}
echo "${control/@DEPENDS@/"${depends#shlibs:Depends=}"}" >DEBIAN/control
install "$here"/debian/{postinst,prerm,postrm} DEBIAN
find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums

package=$folder/berth_${version}_$architecture.deb
dpkg-deb --root-owner-group --build . "$package" >/dev/null
echo "$package"
