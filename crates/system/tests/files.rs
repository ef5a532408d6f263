//! Outputs and cache folders.

use std::{
    fs::{self, File, Permissions},
    io::ErrorKind,
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
};

use wavetank_system::*;

#[test]
fn a_link_stays_and_its_file_is_replaced_in_one_step() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, other_name] = ["file", "link", "other"].map(|name| folder.path().join(name));
    fs::write(&file, "old").unwrap();
    fs::hard_link(&file, &other_name).unwrap();
    symlink(&file, &link).unwrap();
    write_whole(&link, b"new").unwrap();
    assert!(link.is_symlink());
    assert_eq!([file, other_name].map(|path| fs::read_to_string(path).unwrap()), ["new", "old"]);
}

#[test]
fn an_open_stream_keeps_what_was_written_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    fs::write(&path, "first ").unwrap();
    let stream = File::options().append(true).open(&path).unwrap();
    write_whole(format!("/dev/fd/{}", stream.as_raw_fd()).as_ref(), b"second").unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "first second");
}

#[test]
fn a_folder_or_a_missing_one_is_refused_beforehand() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(check_writable(folder.path()).unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(check_writable(&folder.path().join("no/file")).unwrap_err().kind(), ErrorKind::NotFound);
    check_writable(&folder.path().join("file")).unwrap();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_cache_is_closed_to_others() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("a/cache");
    make_private(&cache).unwrap();
    assert_eq!(fs::metadata(&cache).unwrap().permissions().mode() & 0o777, 0o700);
    fs::set_permissions(&cache, Permissions::from_mode(0o770)).unwrap();
    assert!(make_private(&cache).is_err());
}
