FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements.txt .
RUN pip install -r requirements.txt
# python-ldap is compiled against OpenLDAP's library.
ARG WITH_LDAP=
COPY requirements-ldap.txt .
RUN if [ -n "$WITH_LDAP" ]; then \
        apt-get update \
        && apt-get install -y --no-install-recommends gcc libc6-dev libldap-dev libsasl2-dev \
        && pip install -r requirements-ldap.txt \
        && apt-get purge -y --auto-remove gcc libc6-dev \
        && rm -rf /var/lib/apt/lists; \
    fi
COPY . .
RUN pip install --no-deps .

# A new volume takes this folder's owner and mode.
RUN useradd --uid 10001 --home-dir /data --no-create-home --shell /usr/sbin/nologin portal \
    && install -d -o portal -g portal -m 0700 /data
USER portal
WORKDIR /data
ENV PORTAL_DATA_DIR=/data
EXPOSE 8000
CMD ["cluster-portal", "serve", "--host", "0.0.0.0"]
