# Builds alone, and inside OpenHPC's tree, where the names end in -ohpc.
%if %(test -f %{_sourcedir}/OHPC_macros && echo 1 || echo 0)
%include %{_sourcedir}/OHPC_macros
%endif

%global pname gresgen
%{!?PROJ_NAME:%global PROJ_NAME gresgen}
%{!?build_number:%global build_number 1}
# Go's linker leaves nothing for find-debuginfo.
%global debug_package %{nil}
%global _build_id_links none
# Go has stripped the program, and the builder's strip may not know its architecture.
%global __strip /bin/true
%ifarch aarch64
%global goarch arm64
%else
%global goarch amd64
%endif
# The Makefile installs here, and other systems than EL lack systemd's macros.
%global units %{_prefix}/lib/systemd/system

Name:           %{pname}%{?PROJ_DELIM}
Version:        0.4.0
Release:        %{build_number}%{?dist}
Summary:        Find a node's GPUs and keep Slurm right about them
Group:          %{PROJ_NAME}/rms
# The last two are those of the vendored Go modules, which the file NOTICES lists.
License:        Apache-2.0 AND BSD-3-Clause AND MIT
URL:            https://github.com/gresgen/gresgen
Source0:        %{url}/releases/download/v%{version}/%{pname}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64
BuildRequires:  golang >= 1.25
BuildRequires:  make

%description
gresgen finds a node's AMD, NVIDIA and Intel GPUs, writes its part of Slurm's
configuration, says what is wrong, and takes a node with a failed GPU out of
service. Controllers need this package too, for an empty copy of the file
that the nodes write.

%package -n %{pname}-slurmd%{?PROJ_DELIM}
Summary:        Run gresgen before slurmd starts
Group:          %{PROJ_NAME}/rms
Requires:       %{name} = %{version}-%{release}
%ifnarch x86_64
# Earlier releases built it here too, and it would hold this package at their version.
Obsoletes:      %{pname}-rsmi%{?PROJ_DELIM} < 0.3.0
%endif

%description -n %{pname}-slurmd%{?PROJ_DELIM}
A drop-in that has the node's GPUs written down each time slurmd starts, and
the unit of the health daemon, which is not enabled.

# AMD builds ROCm only for x86_64.
%ifarch x86_64
%package -n %{pname}-rsmi%{?PROJ_DELIM}
Summary:        What a node with AMD GPUs installs
Group:          %{PROJ_NAME}/rms
Requires:       %{pname}-slurmd%{?PROJ_DELIM} = %{version}-%{release}
# Not Requires: gresgen works without it, and a site may have only a versioned name.
Recommends:     (rocm-smi-lib or rocm-smi)

%description -n %{pname}-rsmi%{?PROJ_DELIM}
The slurmd hook and, where it can be had, AMD's management library, with
which gresgen confirms what the kernel says.

%package -n %{pname}-rocm-release%{?PROJ_DELIM}
Summary:        AMD's ROCm repository
Group:          %{PROJ_NAME}/rms

%description -n %{pname}-rocm-release%{?PROJ_DELIM}
Enables AMD's ROCm repository for the running Enterprise Linux release.
Install it in a transaction of its own, before the other packages.
%endif

%prep
%setup -q -n %{pname}-%{version}

%build
export GOFLAGS=-mod=vendor GOPROXY=off GOTOOLCHAIN=local
make build VERSION=%{version} FOR_ARCH=%{goarch}
packaging/notices >NOTICES

%install
export GOFLAGS=-mod=vendor GOPROXY=off GOTOOLCHAIN=local
make install install-systemd VERSION=%{version} FOR_ARCH=%{goarch} DESTDIR=%{buildroot} PREFIX=%{_prefix}
# These come with the other documents, in a folder that has the package's name.
rm -r %{buildroot}%{_datadir}/doc/gresgen
%ifarch x86_64
install -D -m 644 rpm/gresgen-rocm.repo %{buildroot}%{_sysconfdir}/yum.repos.d/gresgen-rocm.repo
%endif

%check
bin/gresgen detect --config /dev/null --from examples/mi250x.snapshot --format node | grep Gres=gpu:mi250x:8

%post
if [ -d /run/systemd/system ]; then
    systemd-tmpfiles --create gresgen.conf || :
fi

# Removal has only "postun" scripts, since a failing "preun" would block it.
%postun
if [ "$1" -eq 0 ]; then
    echo "gresgen: remove the line 'Include /run/gresgen/gres.conf' from Slurm's gres.conf." >&2
    echo "gresgen: that file is gone after the next boot, and slurmd dies without it." >&2
fi

%post -n %{pname}-slurmd%{?PROJ_DELIM}
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
fi

%postun -n %{pname}-slurmd%{?PROJ_DELIM}
if [ "$1" -eq 0 ]; then
    echo "gresgen: without the hook, Slurm has no GPUs here after the next boot, unless gres.conf lists them." >&2
    unlink %{_sysconfdir}/systemd/system/multi-user.target.wants/gresgen.service 2>/dev/null || :
fi
if [ -d /run/systemd/system ]; then
    if [ "$1" -eq 0 ]; then
        systemctl stop gresgen.service 2>/dev/null || :
    else
        systemctl try-restart gresgen.service || :
    fi
    systemctl daemon-reload || :
fi

%files
%license LICENSE NOTICES
%doc README.md CHANGELOG.md docs examples/verify.sbatch packaging/prometheus/alerts.yml packaging/grafana/gresgen.json
%{_bindir}/gresgen
%{_prefix}/libexec/gresgen
%dir %{_sysconfdir}/gresgen
%dir %{_sysconfdir}/gresgen/conf.d
%config(noreplace) %{_sysconfdir}/gresgen/gresgen.conf
%{_prefix}/lib/tmpfiles.d/gresgen.conf
%{_mandir}/man1/gresgen.1*
%{_mandir}/man5/gresgen.conf.5*
%{_datadir}/bash-completion/completions/gresgen
%{_datadir}/zsh/site-functions/_gresgen
%{_datadir}/fish/vendor_completions.d/gresgen.fish

%files -n %{pname}-slurmd%{?PROJ_DELIM}
%doc packaging/systemd/slurmd-dynamic.conf
%dir %{units}/slurmd.service.d
%{units}/slurmd.service.d/50-gresgen.conf
%{units}/gresgen.service

%ifarch x86_64
%files -n %{pname}-rsmi%{?PROJ_DELIM}

%files -n %{pname}-rocm-release%{?PROJ_DELIM}
%config(noreplace) %{_sysconfdir}/yum.repos.d/gresgen-rocm.repo
%endif
