# Usage: LOGIN HOSTNAME COMMAND... Starts in a machine's folder and in its own namespaces. Runs the
# command on a copy-on-write view of this computer's files, in which LOGIN is another name for root.
set -e
login=$1 folder=$PWD
echo "$2" >/proc/sys/kernel/hostname
shift 2
home=/home/$login
[ "$login" != root ] || home=/root

mkdir -p root changes work tmp files
chmod 1777 tmp
mount -t overlay overlay -o "lowerdir=/,upperdir=$folder/changes,workdir=$folder/work" root
mount -t proc proc root/proc
mount -t sysfs -o ro sysfs root/sys
mount -t tmpfs tmpfs root/sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs root/run
mount --rbind /dev root/dev
mount -t tmpfs tmpfs root/dev/shm
mount --bind tmp root/tmp
mkdir -p root/run/sshd "root$folder" "root$home"
mount --bind "$folder" "root$folder"
mount --bind home "root$home"
cp -R files/. root/

sed -e "1i $login:x:0:0::$home:/bin/bash" -e "/^$login:/d" /etc/passwd >root/etc/passwd
sed -e "1i $login:*:19000::::::" -e "/^$login:/d" /etc/shadow >root/etc/shadow
echo "127.0.0.1 localhost $(cat /proc/sys/kernel/hostname)" >root/etc/hosts
# With chroot, a container engine on the machine would find its way out to the real files.
cd root
pivot_root . mnt
umount -l mnt
HOME=$home exec "$@"
