<!-- The arm among posts and balls. The suite draws the target and one ball anew for each episode. -->
<mujoco model="arm in clutter">
  <include file="arm-robot.xml"/>

  <default>
    <default class="obstacle">
      <geom rgba="0.45 0.5 0.6 1" contype="0" conaffinity="1"/>
    </default>
  </default>

  <worldbody>
    <light pos="0 0 3" dir="0 0 -1"/>
    <body name="clutter" childclass="obstacle">
      <geom name="floor" type="plane" size="1.2 1.2 0.1" rgba="0.8 0.8 0.8 1"/>
      <geom name="post" type="capsule" fromto="0.44 0.08 0 0.44 0.08 0.39" size="0.05"/>
      <geom name="near_post" type="capsule" fromto="0.25 -0.15 0 0.25 -0.15 0.2" size="0.05"/>
      <geom name="far_post" type="capsule" fromto="0.78 0.3 0 0.78 0.3 0.7" size="0.05"/>
      <geom name="back_post" type="capsule" fromto="-0.15 0.6 0 -0.15 0.6 0.7" size="0.05"/>
      <geom name="lamp" type="sphere" pos="0.55 0.15 0.95" size="0.1"/>
    </body>
    <body name="ball" mocap="true" childclass="obstacle" pos="0.45 -0.15 0.4">
      <geom name="ball" type="sphere" size="0.07"/>
    </body>
    <body name="target" mocap="true" pos="0.35 0.5 0.4">
      <site name="target" size="0.02" rgba="0.1 0.7 0.2 1"/>
    </body>
  </worldbody>
</mujoco>
