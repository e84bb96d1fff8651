from django.contrib.auth import views as auth
from django.urls import path

from core_app.signin.forms import StaffLoginForm
from core_app.web.language import set_language

from .signin import views as signin
from .views import account, projects, terminal_login

urlpatterns = [
    path("accounts/login/", signin.PortalLoginView.as_view(), name="login"),
    # This overrides the admin's login view, which has no rate limit.
    path(
        "admin/login/",
        signin.PortalLoginView.as_view(form_class=StaffLoginForm, next_page="admin:index"),
    ),
    path("accounts/oidc/", signin.oidc_begin, name="oidc_begin"),
    path("accounts/oidc/callback/", signin.oidc_callback, name="oidc_callback"),
    path("accounts/logout/", auth.LogoutView.as_view(), name="logout"),
    path("accounts/password/", account.ChangePasswordView.as_view(), name="password_change"),
    path("accounts/reset/", signin.ask_for_reset, name="password_reset"),
    path(
        "accounts/reset/<uidb64>/<token>/",
        signin.SetPasswordView.as_view(),
        name="password_reset_confirm",
    ),
    path("account/", account.account, name="account"),
    path("account/mail/", account.mail_choices, name="mail_choices"),
    path("account/tokens/<int:pk>/revoke/", account.revoke_token, name="revoke_token"),
    path("terminal/", terminal_login.terminal_login, name="terminal_login"),
    path("inbox/", account.inbox, name="inbox"),
    path("inbox/read/", account.mark_read, name="mark_read"),
    path("language/", set_language, name="set_language"),
    path("projects/", projects.project_list, name="projects"),
    path("projects/<int:pk>/", projects.project_page, name="project"),
    path("projects/<int:pk>/<slug:slug>/", projects.project_action, name="project_action"),
    path(
        "projects/<int:pk>/members/<int:member>/<slug:slug>/",
        projects.member_action,
        name="member_action",
    ),
]
