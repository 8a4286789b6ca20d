# Empty packages that stand in for the operating system and for AMD's library under its own name and EPEL's.
Name: base
Version: 1
Release: 1
Summary: A stand-in
License: Apache-2.0
Provides: /bin/sh libc.so.6()(64bit) libdl.so.2()(64bit) libpthread.so.0()(64bit)
%description
%files

%package -n rocm-smi-lib
Summary: A stand-in
%description -n rocm-smi-lib
%files -n rocm-smi-lib

%package -n rocm-smi
Summary: A stand-in
%description -n rocm-smi
%files -n rocm-smi
